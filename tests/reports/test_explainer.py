"""The page of `lookonce explain`, in Chromium."""

import json
import re

import pytest
from playwright.sync_api import expect

from lookonce import Detector
from lookonce.reports.explainer import write_explainer
from tests.browser import (
    assert_fits_mobile_viewport,
    assert_self_contained_and_escaped,
    write_model_with_injected_class,
)
from tests.helpers import ASTRONAUT_PATH, CAT_PATH, HTML_INJECTION, make_voc_xml, write_shapes_dataset, write_test_file

DATA_PATTERN = re.compile(r'(?<=<script id="data" type="application/json">).*?(?=</script>)')


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """A directory with model.onnx, an annotated image in data/, and their explainer.html."""
    directory = tmp_path_factory.mktemp("explainer")
    image_path = write_test_file(directory / "data" / f"{HTML_INJECTION}.png", ASTRONAUT_PATH.read_bytes())
    objects = [("cat", 170, 240, 210, 280), ("person", 21, 16, 365, 512)]
    write_test_file(image_path.with_suffix(".xml"), make_voc_xml(objects, (512, 512)))
    model_path = write_model_with_injected_class("yolov1-lite", "dog", directory)
    write_explainer(directory / "explainer.html", image_path, model_path, directory / "data")
    return directory


def test_grid_and_training_sections(page, directory):
    assert_self_contained_and_escaped(page, directory / "explainer.html")
    assert page.locator("#cells .axis").all_text_contents() == list("00112233445566")
    page.get_by_label("row 2, column 3").click()
    page.keyboard.press("ArrowDown")
    expect(page.locator("#cell-name")).to_contain_text("row 3, column 3")
    assert page.locator("#slots td:not(:first-child), #probabilities b").count() == 30
    assert page.locator("#confidences rect").count() == 98
    assert page.locator("#loss tr").count() == 7
    expect(page.locator("#objects")).to_contain_text("cat at row 3, column 2: dropped")


def test_suppression_matches_detector(page, directory):
    page.goto((directory / "explainer.html").as_uri())
    detector = Detector(directory / "model.onnx")
    for score, iou_step in ((0.02, 18), (0.1, 10), (0.02, 4)):
        page.locator("#score").fill(str(score))
        page.locator("#iou").fill(str(iou_step))
        expected_labels = detector(ASTRONAUT_PATH, score=score, iou=iou_step / 20).labels
        assert [text.rpartition(" ")[0] for text in page.locator("#steps b").all_inner_texts()] == expected_labels
    page.click("#restart")
    page.click("#next")
    expect(page.locator("#steps li")).to_have_count(1)


def test_kept_boxes_name_and_shade_their_cells(page, directory):
    page.goto((directory / "explainer.html").as_uri())
    page.locator("#score").fill("0.02")
    grid = json.loads(page.locator("#data").text_content())["grid"]
    steps = page.locator("#steps li").all_inner_texts()
    shaded_cells = page.eval_on_selector_all(
        ".source-cell", "(cells) => cells.map((cell) => [cell.y, cell.x].map((v) => Math.round(v.baseVal.value / 64)))"
    )
    assert len(steps) > 1
    for step, (row, column) in zip(steps, reversed(shaded_cells), strict=True):
        assert f"from row {row}, column {column}." in step
        values = grid[row][column]
        cell_scores = [min(values[slot] * probability, 1) for slot in (4, 9) for probability in values[10:]]
        score = float(re.search(r"(\d\.\d\d) from", step)[1])
        assert min(abs(score - cell_score) for cell_score in cell_scores) < 0.006


def test_capped_score_is_explained_and_visible_on_mobile(page, directory):
    html = (directory / "explainer.html").read_text()
    data = json.loads(DATA_PATTERN.search(html)[0])
    data["grid"][0][0][4] = 0.941
    data["grid"][0][0][10] = 1.102
    data["scores"][0][0] = 1
    html = DATA_PATTERN.sub(lambda _: json.dumps(data).replace("<", "\\u003c"), html)
    page.goto(write_test_file(directory / "capped.html", html).as_uri())
    expect(page.locator("#products tr").nth(1)).to_contain_text("0.9411.1021.000capped from 1.037")
    assert_fits_mobile_viewport(page)
    page.set_viewport_size({"width": 375, "height": 700})
    overflowing_tables = "(tables) => tables.filter((t) => t.getBoundingClientRect().right > 375).map((t) => t.id)"
    assert page.eval_on_selector_all("table", overflowing_tables) == []


def test_explain_command_replaces_only_its_own_output(run_cli, tmp_path):
    for _ in range(2):
        assert run_cli("explain", CAT_PATH, "--out", tmp_path / "page.html").exit_code == 0
    assert "How YOLO processes chelsea.png" in (tmp_path / "page.html").read_text()
    image_path = write_test_file(tmp_path / "cat.png", CAT_PATH.read_bytes())
    for existing_path in (image_path, write_test_file(tmp_path / "thesis.html", "<p>text</p>")):
        expected_bytes = existing_path.read_bytes()
        result = run_cli("explain", image_path, "--out", existing_path)
        assert result.exit_code == 2
        assert "--out" in result.stderr
        assert existing_path.read_bytes() == expected_bytes


def test_explain_rejects_dense_model(run_cli, tmp_path):
    result = run_cli("explain", CAT_PATH, "--model", "dense-n", "--out", tmp_path / "page.html")
    assert result.exit_code == 2
    assert "--model yolov1-lite" in result.stderr


def test_explain_rejects_image_outside_dataset(run_cli, tmp_path):
    data = write_shapes_dataset(tmp_path / "data")
    result = run_cli("explain", CAT_PATH, "--data", data, "--out", tmp_path / "page.html")
    assert result.exit_code == 1
    assert "not an annotated image" in result.stderr
