import pytest

from lookonce.core.errors import UsageError
from lookonce.labeling.prompts import build_prompts


@pytest.mark.parametrize(
    "classes",
    [
        " red_fox , cart = the shopping cart,icon=a screenshot of a gear,",
        ["red_fox", "cart=the shopping cart", "icon=a screenshot of a gear"],
        {"red_fox": "", "cart": "the shopping cart", "icon": "a screenshot of a gear"},
    ],
)
def test_build_prompts(classes):
    assert build_prompts(classes) == {
        "red_fox": "a photo of a red fox",
        "cart": "a photo of the shopping cart",
        "icon": "a screenshot of a gear",
    }


@pytest.mark.parametrize(
    "classes", ["", " , ", "=cat", "cat,Cat", "a=cat,b=cat", "a\x1bb", [1], {"cat": None}, list(map(str, range(1001)))]
)
def test_invalid_classes_are_rejected(classes):
    with pytest.raises(UsageError, match="`classes`"):
        build_prompts(classes)
