from pathlib import Path

from lookonce.datasets.legacy_split import load_legacy_training_data
from tests.helpers import write_shapes_dataset


def test_unsplit_data_holds_out_the_images_that_the_first_release_did(tmp_path):
    data = load_legacy_training_data([str(write_shapes_dataset(tmp_path, 13, 0))], None, None, ["red", "blue"])
    assert [Path(sample.path).name for sample in data.val] == ["6.jpg"]
    assert len(data.train) == 12
    assert not data.validates_on_training_images


def test_a_dataset_without_val_keeps_all_its_images_beside_one_with_val(tmp_path):
    paths = [str(write_shapes_dataset(tmp_path / "a")), str(write_shapes_dataset(tmp_path / "b", 20, 0, seed=1))]
    data = load_legacy_training_data(paths, None, None, ["red", "blue"])
    assert (len(data.train), len(data.val)) == (32, 4)
