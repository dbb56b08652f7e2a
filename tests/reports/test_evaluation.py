import json

from lookonce import evaluate
from lookonce.reports.evaluation import write_evaluation_report
from tests.browser import assert_fits_mobile_viewport, assert_self_contained_and_escaped
from tests.datasets.support import BOX, write_flat_dataset
from tests.helpers import HTML_INJECTION, write_test_file


def test_report_leads_from_a_class_to_its_mistakes(page, tmp_path):
    long_name = HTML_INJECTION + "W" * 80
    images = {
        "a.jpg": ["cat", "dog"],
        "b.jpg": ["cat", "unicorn"],
        "c.jpg": [long_name.replace("<", "&lt;")],
        "d.jpg": [],
    }
    boxes = {"a.jpg": [("cat", BOX), ("dog", BOX)], "b.jpg": [("cat", [60, 0, 90, 20])], "c.jpg": []}
    lines = [
        json.dumps({"source": name, "detections": [{"label": label, "box": box, "score": 0.5} for label, box in rows]})
        for name, rows in boxes.items()
    ]
    predictions_path = write_test_file(tmp_path / "lines.json", "\n".join(lines))
    result = evaluate(write_flat_dataset(tmp_path / "data", images), predictions=predictions_path)
    result.not_in_model = ["unicorn"]
    result.training_images_scored = 2
    result.label_model = "owl"
    write_evaluation_report(tmp_path / "report.html", result, "title")

    assert_self_contained_and_escaped(page, tmp_path / "report.html")
    assert page.locator(".class-name").all_inner_texts() == ["dog", "cat", long_name]
    assert "unicorn" in page.inner_text("#not-in-model")
    for statement in ("trained on 2 of the 3 scored images", "agreement mAP", "Left out: the image has no line"):
        assert statement in page.inner_text("body")
    assert page.locator(".problem li").text_content().endswith("d.jpg")
    section = page.locator(".class-details").nth(1)
    section.locator("summary").click()
    assert section.locator(".missed-files li").all_inner_texts() == ["b.jpg 10, 20, 50, 60"]
    assert section.locator(".false-files li").all_inner_texts() == ["b.jpg 60, 0, 90, 20, score 0.50"]
    assert [section.locator(f"g.{kind}").count() for kind in ("found", "missed", "false")] == [0, 1, 1]
    legend = page.locator(".legend").last.locator("span")
    assert len(set(legend.evaluate_all("spans => spans.map(span => getComputedStyle(span).color)"))) == 4
    assert_fits_mobile_viewport(page)
