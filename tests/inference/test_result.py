import copy
import io
import pickle
import shutil

import numpy as np
import pytest
from PIL import Image

from lookonce import LookonceError
from tests.helpers import ASTRONAUT_PATH, CAT_PATH, read_pixels


@pytest.mark.parametrize("convert", [np.array, Image.fromarray])
def test_result_does_not_alias_its_input_or_output(detector, convert):
    expected = read_pixels(CAT_PATH)
    image = convert(expected.copy())
    result = detector(image)
    if isinstance(image, np.ndarray):
        image[:] = 0
    else:
        image.paste("black", (0, 0, *image.size))
    for array in (result.picture(), result.plot(), *result.crops()):
        array[:] = 0
    assert np.array_equal(result.picture(), expected)


def test_result_is_unaffected_by_changes_to_its_file(detector, tmp_path):
    path = shutil.copy(CAT_PATH, tmp_path)
    result = detector(path)
    shutil.copy(ASTRONAUT_PATH, path)
    assert np.array_equal(result.picture(), read_pixels(CAT_PATH))


def test_results_can_be_pickled_and_copied(detector, cat_video_path):
    video_result = next(detector.stream(cat_video_path, track=True))
    for expected in (detector(CAT_PATH), detector(read_pixels(CAT_PATH)), video_result):
        for actual in (pickle.loads(pickle.dumps(expected)), copy.deepcopy(expected)):
            assert actual.to_dict() == expected.to_dict()
            assert np.array_equal(actual.picture(), expected.picture())


def test_plot_crops_and_save(detector, tmp_path):
    result = detector(ASTRONAUT_PATH)[0]
    pixels = read_pixels(ASTRONAUT_PATH)
    assert 0.005 < (result.plot() != pixels).mean() < 0.2
    assert np.array_equal(result[:0].plot(), pixels)
    x0, y0 = np.floor(result.boxes[0, :2]).astype(int)
    x1, y1 = np.ceil(result.boxes[0, 2:]).astype(int)
    assert np.array_equal(result.crops(), [pixels[y0:y1, x0:x1]])
    assert result[:0].crops() == []
    result.save(tmp_path / "new" / "out.png")
    assert np.array_equal(read_pixels(tmp_path / "new" / "out.png"), result.plot())


def test_save_does_not_overwrite_source(detector, tmp_path):
    path = shutil.copy(CAT_PATH, tmp_path / "cat.png")
    with pytest.raises(LookonceError, match="cat.png"):
        detector(path).save(path)
    assert path.read_bytes() == CAT_PATH.read_bytes()


def test_to_rows(detector):
    result = detector(CAT_PATH)[0]
    [row] = result.to_rows()
    assert ",".join(row) == "source,frame,time,track_id,class_id,label,score,x0,y0,x1,y1"
    values = list(row.values())
    assert values[:6] == [str(CAT_PATH), None, None, None, 7, "cat"]
    assert values[6:] == pytest.approx([result.scores[0], *result.boxes[0]], abs=0.01)


def test_repr_and_notebook_image(detector):
    result = detector(read_pixels(CAT_PATH).repeat(4, 0).repeat(4, 1))[0]
    assert repr(result) == "<Result <ndarray>, 1804x1200: 1 cat>"
    assert Image.open(io.BytesIO(result._repr_jpeg_())).size == (1280, 851)
