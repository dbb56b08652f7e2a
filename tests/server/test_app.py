import io

import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image

from lookonce import Detector
from lookonce.server.app import Limits, create_app
from tests.helpers import ASTRONAUT_PATH, CAT_PATH, REPOSITORY_ROOT, read_pixels

CAT_BYTES = CAT_PATH.read_bytes()
CAT_FORM = {"file": ("cat.png", CAT_BYTES)}


def create_client(detector, **app_options):
    return TestClient(create_app(detector, **app_options), base_url="http://localhost:8000")


@pytest.fixture(scope="module")
def client(detector):
    return create_client(detector)


def post_image(client, query="", headers=None):
    return client.post(f"/detect{query}", content=CAT_BYTES, headers=headers)


def test_response_equals_detect_command_output(run_cli, client):
    options = ["--model", "dense-n", "--score", 0.02, "--iou", 0.7, "--classes", "person"]
    [expected] = run_cli("detect", ASTRONAUT_PATH, "--json", "-", *options).records
    url = "/detect?score=0.02&iou=0.7&classes=person"
    data = ASTRONAUT_PATH.read_bytes()
    assert client.post(url, content=data).json() == expected | {"source": "upload"}
    assert client.post(url, files={"file": ("猫.png", data)}).json() == expected | {"source": "猫.png"}


@pytest.mark.parametrize(
    ("query", "fields"),
    [
        ("?score=0.00001&iou=0.7&classes=cat,dog,person", {}),
        ("?score=0.00001&iou=0.7&classes=cat&classes=dog&classes=person", {}),
        ("", {"score": "0.00001", "iou": "0.7", "classes": ["cat,dog", "person"]}),
        ("?score=0.00001&classes=dog", {"score": "1e-5", "iou": "0.7", "classes": ["Cat", "person", ""]}),
    ],
    ids=["query", "repeated-classes", "form", "query-and-form"],
)
def test_parameters_are_applied(detector, client, query, fields):
    expected = detector(CAT_PATH, score=0.00001, iou=0.7, classes=["cat", "dog", "person"])
    assert set(expected.labels) == {"cat", "dog", "person"}
    response = client.post(f"/detect{query}", data=fields, files=CAT_FORM)
    assert response.json()["detections"] == expected.to_records()


def test_agnostic_parameter_is_applied(detector, client):
    expected = detector(CAT_PATH, score=0.001, agnostic=True)
    assert len(expected) < len(detector(CAT_PATH, score=0.001))
    assert post_image(client, "?score=0.001&agnostic=True").json()["detections"] == expected.to_records()


@pytest.mark.parametrize("location", ["params", "data"], ids=["query", "form"])
@pytest.mark.parametrize(
    ("name", "value", "expected_text"),
    [
        ("conf", "0.5", "'conf'; supported parameters: score, iou, classes"),
        ("size", "640", "'size' (it is set when the server starts)"),
        ("tile", "640", "'tile'"),
        ("score", "2", "score"),
        ("score", "0,5", "`score` must be a number"),
        ("score", ["0.1", "0.9"], "`score` is repeated"),
        ("iou", "nan", "iou"),
        ("agnostic", "perhaps", "`agnostic` must be true or false"),
        ("classes", ["unicorn", "cat"], "unicorn"),
    ],
)
def test_invalid_parameter_is_rejected_by_name(client, location, name, value, expected_text):
    response = client.post("/detect", files=CAT_FORM, **{location: {name: value}})
    assert response.status_code == 400
    assert expected_text in response.json()["detail"]


@pytest.mark.parametrize(
    "request_options",
    [
        {"content": b""},
        {"content": CAT_BYTES[:999]},
        {"content": str(CAT_PATH)},
        {"json": {"file": str(CAT_PATH)}},
        {"files": {"other": b"x"}},
        {"files": [("file", CAT_BYTES), ("file", CAT_BYTES)]},
        {"content": b"--x\r\ninvalid", "headers": {"content-type": "multipart/form-data; boundary=x"}},
    ],
    ids=["empty", "truncated", "path", "json", "wrong-field", "two-files", "invalid-form"],
)
def test_invalid_body_gets_400_and_releases_its_slot(client, request_options):
    assert client.post("/detect", **request_options).status_code == 400
    assert client.get("/health").json() == {"status": "ok", "requests": 0}


def test_image_header_is_parsed_once(client, monkeypatch):
    calls = []
    open_with_pillow = Image.open
    monkeypatch.setattr(Image, "open", lambda *args, **kwargs: calls.append(args) or open_with_pillow(*args, **kwargs))
    assert post_image(client).status_code == 200
    assert len(calls) == 1


def test_get_model(detector, client):
    assert client.get("/model").json() == {"name": "dense-n", "classes": list(detector.classes), "size": 352}


def test_get_model_omits_directory_and_reports_rectangular_size():
    detector = Detector(REPOSITORY_ROOT / "src/lookonce/weights/dense-n.onnx", size=(96, 64), runtime="onnx")
    description = create_client(detector).get("/model").json()
    assert (description["name"], description["size"]) == ("dense-n.onnx", [96, 64])


def test_openapi_describes_parameters(client):
    paths = client.get("/openapi.json").json()["paths"]
    assert set(paths) == {"/detect", "/model", "/health"}
    assert [parameter["name"] for parameter in paths["/detect"]["post"]["parameters"]] == [
        "score",
        "iou",
        "classes",
        "agnostic",
    ]


def test_preview_is_lossless_for_small_images(client):
    response = client.post("/preview", content=CAT_BYTES)
    assert np.array_equal(read_pixels(io.BytesIO(response.content)), read_pixels(CAT_PATH))


@pytest.mark.parametrize(
    ("headers", "expected_status"),
    [
        ({"origin": "http://localhost:8000"}, 200),
        ({"sec-fetch-site": "none"}, 200),
        ({"origin": "http://localhost:9"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "same-site"}, 403),
        ({"host": "other.test"}, 403),
    ],
)
def test_origin_and_host_checks(client, headers, expected_status):
    assert post_image(client, headers=headers).status_code == expected_status
    assert client.get("/model", headers=headers).status_code == expected_status


@pytest.mark.parametrize(("method", "path"), [("POST", "/detect"), ("POST", "/preview"), ("GET", "/model")])
def test_token_is_required(detector, method, path):
    client = create_client(detector, token="clé")
    for authorization, expected_status in (("", 401), ("Bearer cle", 401), ("Bearer clé", 200)):
        response = client.request(method, path, content=CAT_BYTES, headers={"authorization": authorization.encode()})
        assert response.status_code == expected_status
    assert client.get("/health").status_code == 200


@pytest.mark.parametrize(
    ("limits", "expected_status", "expected_text"),
    [
        (Limits(body_bytes=1000), 413, "body"),
        (Limits(pixels=1000), 413, "451x300"),
        (Limits(decoding_bytes=1000), 413, "451x300"),
        (Limits(requests=0), 503, "queue"),
        (Limits(held_bytes=1000), 503, "queue"),
    ],
)
def test_limits(detector, limits, expected_status, expected_text):
    client = create_client(detector, limits=limits)
    for path in ("/detect", "/preview"):
        for content in (CAT_BYTES, iter([CAT_BYTES])):  # an iterator is sent without Content-Length
            response = client.post(path, content=content)
            assert response.status_code == expected_status
            assert expected_text in response.json()["detail"]
