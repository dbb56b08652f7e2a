import pytest

from lookonce import Detector
from tests.helpers import CAT_PATH, snapshot_directory, write_shapes_dataset, write_test_file
from tests.models.darknet.oracle import CONFIG_DIRECTORY, LIBRARY_PATH, compare_with_darknet, write_random_weights

needs_darknet = pytest.mark.skipif(not LIBRARY_PATH.exists(), reason="needs Debian's darknet package")

SECTIONS = [
    "net batch=1 subdivisions=1 height=40 width=40 channels=3",
    "crop crop_width=37 crop_height=37 flip=0",
    "convolutional batch_normalize=1 filters=6 size=3 stride=2 pad=1 activation=leaky",
    "maxpool size=2 stride=2",
    "convolutional filters=5 size=1 stride=1 pad=1 activation=relu",
    "maxpool size=3 stride=1",
    "local size=3 stride=1 pad=1 filters=4 activation=leaky",
    "connected output=30 batch_normalize=1 activation=leaky",
    "dropout probability=.5",
    "connected output=153 activation=linear",
    "detection classes=2 coords=4 rescore=1 side=3 num=3 softmax=0 sqrt=1",
]
CONFIG_TEXT = "\n".join(f"[{kind}]\n" + "\n".join(options) for kind, *options in map(str.split, SECTIONS)) + "\n"


@pytest.fixture
def config_path(tmp_path):
    return write_test_file(tmp_path / "small.cfg", CONFIG_TEXT)


@pytest.fixture
def weights_path(config_path):
    return write_random_weights(config_path, config_path.with_suffix(".weights"))


@needs_darknet
def test_yolov1_tiny_equals_darknet(tmp_path):
    config_path = CONFIG_DIRECTORY / "yolov1-tiny.cfg"
    weights_path = write_random_weights(config_path, tmp_path / "tiny.weights")
    assert weights_path.stat().st_size == 108_399_820
    differences, _ = compare_with_darknet(config_path, weights_path, tmp_path / "model")
    assert max(differences) < 1e-3


@needs_darknet
@pytest.mark.parametrize("version", [(0, 2), (0, 1), (981668463, 1063675494)], ids=["current", "short", "transposed"])
def test_every_section_and_header_equals_darknet(config_path, tmp_path, version):
    weights_path = write_random_weights(config_path, tmp_path / "small.weights", version)
    differences, _ = compare_with_darknet(config_path, weights_path, tmp_path / "model")
    assert max(differences) < 1e-3


def test_imported_model_works_in_every_command(run_cli, config_path, weights_path, tmp_path):
    data = write_shapes_dataset(tmp_path / "data")
    one_class_data = write_shapes_dataset(tmp_path / "one", class_names=["red"])
    model = tmp_path / "model"
    for arguments in [
        ("import-darknet", config_path, weights_path, "--out", model, "--names", data / "classes.txt"),
        ("detect", CAT_PATH, "--model", model),
        ("eval", data, "--model", model),
        ("export", model, "--out", tmp_path / "a.onnx", "--nms"),
        ("explain", CAT_PATH, "--model", model, "--out", tmp_path / "a.html"),
        ("train", one_class_data, "--model", model, "--epochs", 1, "--out", tmp_path / "run"),
    ]:
        result = run_cli(*arguments)
        assert result.exit_code == 0, result.stderr
    assert Detector(model).classes == ("red", "blue")
    assert Detector(tmp_path / "run").classes == ("red",)


def test_existing_model_is_not_overwritten(run_cli, config_path, weights_path, tmp_path):
    model = write_test_file(tmp_path / "run" / "model.onnx", "a model").parent
    expected_files = snapshot_directory(model)
    assert run_cli("import-darknet", config_path, weights_path, "--out", model).exit_code == 2
    assert snapshot_directory(model) == expected_files


@pytest.mark.parametrize("byte_change", [-4, 4, -(10**9)])
def test_weights_of_wrong_size_are_refused(run_cli, config_path, weights_path, tmp_path, byte_change):
    content = weights_path.read_bytes()
    wrong_content = content[:byte_change] if byte_change < 0 else content + bytes(byte_change)
    wrong_path = write_test_file(tmp_path / "wrong.weights", wrong_content)
    result = run_cli("import-darknet", config_path, wrong_path, "--out", tmp_path / "model")
    expected_size = len(content) if wrong_content else len(content) - 4  # an empty file implies the short header
    assert result.exit_code == 1
    assert f"wrong.weights: it has {len(wrong_content):,} bytes" in result.stderr
    assert f"needs {expected_size:,}" in result.stderr
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[dropout]", "[shortcut]", "small.cfg:40: section [shortcut] is not supported"),
        ("activation=relu", "activation=mish", "small.cfg:26: [convolutional] activation=mish"),
        ("flip=0", "dilation=2", "small.cfg:10: [crop] dilation=2"),
        ("filters=6", "filters=2000000000", "limit"),
        ("output=30", "output=999999999", "limit"),
        ("side=3", "side=4", "needs 272 inputs"),
    ],
)
def test_unsupported_config_is_refused(run_cli, config_path, weights_path, tmp_path, old, new, message):
    config_path.write_text(CONFIG_TEXT.replace(old, new))
    result = run_cli("import-darknet", config_path, weights_path, "--out", tmp_path / "model")
    assert result.exit_code == 1
    assert message in result.stderr
