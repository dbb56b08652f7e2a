"""The upload page, in Chromium."""

import base64
import io
import itertools
import json
import re
from urllib.parse import quote

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from lookonce import Detector
from lookonce.server.app import create_app
from tests.browser import assert_fits_mobile_viewport, write_model_with_injected_class
from tests.helpers import ASTRONAUT_PATH, CAT_PATH, HTML_INJECTION, read_pixels
from tests.server.live_server import serve_in_thread

TOKEN = "clé+猫"
EXIF_ORIENTATION = 0x0112
RECORD_CAMERA_STREAMS = """
    window.streams = [];
    const getUserMedia = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
    navigator.mediaDevices.getUserMedia = async (constraints) => {
        await window.permission;
        streams.push(await getUserMedia(constraints));
        return streams.at(-1);
    };
"""


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    model_path = write_model_with_injected_class("dense-n", "person", tmp_path_factory.mktemp("model"))
    with serve_in_thread(create_app(Detector(model_path, runtime="onnx"), TOKEN)) as (url, _):
        yield url


@pytest.fixture
def upload_page(page, url):
    page.add_init_script(RECORD_CAMERA_STREAMS)
    page.goto(f"{url}#token={quote(TOKEN, safe='+')}")
    return page


def upload_image(page, image, name, **save_options):
    file = io.BytesIO()
    image.save(file, name.rpartition(".")[2], **save_options)
    page.set_input_files("#file", {"name": name, "mimeType": "image/x-unknown", "buffer": file.getvalue()})
    expect(page.locator("#status")).to_contain_text(" ms.", timeout=30_000)


def download_file(page, button):
    with page.expect_download() as download:
        page.click(button)
    return download.value.path()


def test_sample_by_keyboard_with_filters_and_json_download(upload_page):
    status = upload_page.locator("#status")
    for key in ("Tab", "Tab", "Enter"):
        upload_page.keyboard.press(key)
    expect(upload_page.locator("#classes")).to_contain_text("cat (1)")
    assert_fits_mobile_viewport(upload_page)
    assert json.loads(download_file(upload_page, "#save-json").read_text())["detections"][0]["label"] == "cat"
    upload_page.get_by_label("cat (1)").uncheck()
    expect(status).to_contain_text("0 objects")
    upload_page.get_by_label("cat (1)").check()
    upload_page.locator("#score").fill("0.95")
    expect(status).to_contain_text("0 objects")
    expect(status).to_contain_text("only these classes: aeroplane, bicycle, bird")
    upload_page.locator("#score").fill("0.3")
    expect(status).to_contain_text("1 object ")
    expect(status).not_to_contain_text("aeroplane")


@pytest.mark.parametrize(
    "event",
    ["new DragEvent('drop', {dataTransfer: data})", "new ClipboardEvent('paste', {clipboardData: data})"],
    ids=["drop", "paste"],
)
def test_drop_and_paste_escape_names(upload_page, event):
    script = f"""([content, name]) => {{
        const data = new DataTransfer();
        data.items.add(new File([Uint8Array.from(atob(content), (c) => c.charCodeAt(0))], name));
        document.dispatchEvent({event});
    }}"""
    upload_page.evaluate(script, [base64.b64encode(ASTRONAUT_PATH.read_bytes()).decode(), HTML_INJECTION])
    expect(upload_page.locator("#classes")).to_contain_text(HTML_INJECTION)
    expect(upload_page.locator("#status")).to_contain_text(HTML_INJECTION)


@pytest.mark.parametrize(
    ("image_format", "orientation"), [("webp", 6), ("webp", 3), ("tiff", 6), ("png", 6), ("jpeg", 6)]
)
def test_download_is_upright_and_at_original_size(upload_page, image_format, orientation):
    upright_image = Image.open(CAT_PATH).convert("RGB")
    exif = Image.Exif()
    exif[EXIF_ORIENTATION] = orientation
    stored_image = upright_image.rotate({6: 90, 3: 180}[orientation], expand=True)
    upload_image(upload_page, stored_image, f"cat.{image_format}", exif=exif)
    pixels = read_pixels(download_file(upload_page, "#save-image"))
    assert pixels.shape == (300, 451, 3)
    differences = np.abs(pixels.astype(int) - np.array(upright_image)).max(-1)
    assert 0.005 < (differences > 40).mean() < 0.05  # only the box and its label differ


def test_download_past_canvas_limit_reports_resizing(upload_page):
    upload_image(upload_page, Image.new("RGB", (70_000, 20), "gray"), "wide.png")
    assert Image.open(download_file(upload_page, "#save-image")).width == 4096
    expect(upload_page.locator("#status")).to_contain_text("resized to 4096 × 1")


def test_labels_do_not_overlap(upload_page):
    boxes = [[40 + 3 * index, 40 + index, 300, 200] for index in range(40)]
    detections = [{"box": box, "score": 0.9, "class_id": 0, "label": "cat"} for box in boxes]
    response = {"source": "cat.png", "width": 451, "height": 300, "detections": detections}
    upload_page.route("**/detect?*", lambda route: route.fulfill(json=response))
    upload_page.evaluate("window.labels = []; CanvasRenderingContext2D.prototype.fillRect = (...r) => labels.push(r)")
    upload_page.evaluate("labels.length = 0")
    upload_image(upload_page, Image.open(CAT_PATH), "cat.png")
    labels = upload_page.evaluate("labels")
    assert len(labels) > 10
    for (x_a, y_a, width, height), (x_b, y_b, _, _) in itertools.combinations(labels, 2):
        assert abs(x_a - x_b) > width - 1e-6 or abs(y_a - y_b) > height - 1e-6
    expect(upload_page.locator("#status")).to_contain_text(f"omitted for lack of space: {40 - len(labels)}.")


def test_slider_during_upload_does_not_show_previous_result(upload_page):
    upload_image(upload_page, Image.open(CAT_PATH), "first.png")
    pending_routes = []
    upload_page.route("**/detect?*", lambda route: pending_routes.append(route))
    upload_page.set_input_files("#file", ASTRONAUT_PATH)
    upload_page.locator("#score").fill("0.3")
    expect(upload_page.locator("#status")).to_have_text("astronaut.png: detecting…")
    expect(upload_page.locator("#canvas")).to_be_hidden()
    expect(upload_page.locator("#save-json")).to_be_disabled()
    pending_routes[0].continue_()
    expect(upload_page.locator("#status")).to_contain_text(re.compile(r"astronaut.png: [1-9] object"))


def test_token_prompt_distinguishes_missing_from_incorrect(page, url):
    page.goto(url)
    page.set_input_files("#file", {"name": "invalid.png", "mimeType": "image/png", "buffer": b"text"})
    expect(page.locator("#status")).to_contain_text("requires a token")
    for token, expected_text in (("wrong", "incorrect"), ("错误", "incorrect"), (TOKEN, "invalid.png: ")):
        page.fill("#token", token)
        page.keyboard.press("Enter")
        expect(page.locator("#status.error")).to_contain_text(expected_text)
    expect(page.locator("#login")).to_be_hidden()


@pytest.mark.parametrize("status", [200, 401, 413, 502])
def test_proxy_html_response_is_reported_with_its_status(upload_page, status):
    upload_page.route("**/detect?*", lambda route: route.fulfill(status=status, content_type="text/html", body="<h1>"))
    upload_page.click("#sample")
    expect(upload_page.locator("#status")).to_contain_text(f"HTTP {status}")
    expect(upload_page.locator("#login")).to_be_hidden()


def test_connection_failure_is_reported(upload_page):
    upload_page.route("**/detect?*", lambda route: route.abort())
    upload_page.click("#sample")
    expect(upload_page.locator("#status")).to_contain_text("unreachable")


@pytest.mark.parametrize("gesture", ["double-click", "clicks-during-permission-prompt"])
def test_stop_releases_webcam_after_repeated_clicks(upload_page, gesture):
    if gesture == "double-click":
        upload_page.dblclick("#webcam")
    else:
        upload_page.evaluate("void (window.permission = new Promise((resolve) => (window.grant = resolve)))")
        upload_page.click("#webcam")
        upload_page.click("#webcam")
        upload_page.evaluate("grant()")
    expect(upload_page.locator("#status")).to_contain_text("webcam.jpg", timeout=20_000)
    upload_page.get_by_text("Stop the webcam").click()
    expect(upload_page.locator("#webcam")).to_have_text("Use the webcam")
    assert upload_page.evaluate("streams.map((stream) => stream.active)") == [False]
