from lookonce import train
from tests.browser import assert_fits_mobile_viewport, assert_self_contained_and_escaped
from tests.helpers import HTML_INJECTION, write_shapes_dataset


def test_training_report(page, tmp_path, monkeypatch):
    monkeypatch.setattr("lookonce.training.detection.DetectionTask.export_model", lambda self, name: None)
    data = write_shapes_dataset(tmp_path / "data", class_names=(HTML_INJECTION, "blue"))
    train(data, tmp_path / "run", model="dense-n", size=64, epochs=2)
    assert_self_contained_and_escaped(page, tmp_path / "run" / "report.html")
    assert page.locator(".plot").count() == 2
    assert page.locator(".photo").count() == 4
    assert page.locator("#classes tr").count() == 3
    assert "too short" in page.inner_text("#verdict")
    assert_fits_mobile_viewport(page)
