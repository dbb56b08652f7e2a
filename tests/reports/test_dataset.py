from tests.browser import assert_fits_mobile_viewport, assert_self_contained_and_escaped
from tests.datasets.support import write_files
from tests.helpers import HTML_INJECTION, make_voc_xml


def test_report_lists_every_file_of_a_problem_with_thumbnails(run_cli, page, tmp_path):
    escaped_name = HTML_INJECTION.replace("<", "&lt;") + "W" * 80
    stems = [f"{'x' * 100}{index}" for index in range(60)]
    for stem in stems:
        write_files(
            tmp_path / "data", {f"{stem}.jpg": None, f"{stem}.xml": make_voc_xml([(escaped_name, 11, 21, 110, 60)])}
        )
    write_files(tmp_path / "data", {"broken.jpg": None, "broken.xml": "<annotation>"})
    assert run_cli("data", "check", tmp_path / "data", "--report", tmp_path / "report.html").exit_code == 1

    assert_self_contained_and_escaped(page, tmp_path / "report.html")
    error, repair = page.locator(".problem").all()
    assert (error.locator("li").all_inner_texts(), error.locator("image").count()) == (["broken.xml"], 1)
    repair.locator("summary").click()
    assert repair.locator("li").all_inner_texts() == [f"{stem}.xml" for stem in stems]
    assert repair.locator(".truth rect").count() == 48
    assert "48 of the 60 images" in repair.inner_text()
    assert_fits_mobile_viewport(page)
