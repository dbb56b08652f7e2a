import pytest

from lookonce.core.class_names import match_class_names

VOC_NAMES = ["aeroplane", "motorbike", "sofa", "tvmonitor", "diningtable", "pottedplant"]
COCO_NAMES = ["airplane", "motorcycle", "couch", "tv", "dining table", "potted plant"]


@pytest.mark.parametrize(
    ("requested_names", "known_names", "expected"),
    [
        (["Potted Plant", "dog", "cat"], ["dog", "pottedplant"], [1, 0, -1]),
        (["A", "a"], ["a"], [-1, 0]),
        (["cafe\u0301"], ["caf\u00e9"], [0]),
        (VOC_NAMES, COCO_NAMES, [0, 1, 2, 3, 4, 5]),
        (COCO_NAMES, VOC_NAMES, [0, 1, 2, 3, 4, 5]),
        (["TV_Monitor", "Motor Bike"], COCO_NAMES, [3, 1]),
        # A list that has both spellings treats them as two classes.
        (["sofa", "couch", "tvmonitor"], COCO_NAMES, [-1, 2, 3]),
        (["Sofa", "Couch"], ["couch", "sofa"], [1, 0]),
        (["dining table", "diningtable"], COCO_NAMES, [4, -1]),
        (["sofa", "sofa"], COCO_NAMES, [2, 2]),
        ([], COCO_NAMES, []),
    ],
)
def test_match_class_names(requested_names, known_names, expected):
    assert match_class_names(requested_names, known_names) == expected
