"""Assertions and inputs for tests that use the `page` fixture."""

import onnx

from tests.helpers import HTML_INJECTION, REPOSITORY_ROOT, write_test_file

MOBILE_VIEWPORT = {"width": 375, "height": 700}
DESKTOP_VIEWPORT = {"width": 1280, "height": 720}


def assert_self_contained_and_escaped(page, path):
    """Open the file `path`, and check that it loads no other resource and shows HTML_INJECTION as text."""
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.goto(path.as_uri())
    assert HTML_INJECTION in page.inner_text("body")
    assert page.locator("img").count() == 0
    assert [url for url in requested_urls if not url.startswith("data:")] == [path.as_uri()]


def assert_fits_mobile_viewport(page):
    page.set_viewport_size(MOBILE_VIEWPORT)
    assert page.evaluate("document.documentElement.scrollWidth") <= MOBILE_VIEWPORT["width"]
    page.set_viewport_size(DESKTOP_VIEWPORT)


def write_model_with_injected_class(model_name, class_name, directory):
    """Copy a bundled ONNX model, with `class_name` renamed to markup that closes a script element."""
    model = onnx.load(REPOSITORY_ROOT / "src/lookonce/weights" / f"{model_name}.onnx")
    for entry in model.metadata_props:
        entry.value = entry.value.replace(f'"{class_name}"', f'"</script>{HTML_INJECTION}"')
    return write_test_file(directory / "model.onnx", model.SerializeToString())
