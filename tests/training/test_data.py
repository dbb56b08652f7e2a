import numpy as np
import pytest
import torch
from msgspec.structs import replace
from PIL import Image

from lookonce.datasets.dataset import Sample, make_objects
from lookonce.training.data.device_loader import DeviceBatchLoader
from lookonce.training.data.image_dataset import CachedImageDataset
from lookonce.training.data.labels import LabelTable
from lookonce.training.data.loader import BatchLoader
from lookonce.training.data.sampler import ImageSampler, compute_repeat_factors
from lookonce.training.recipe import FINE_TUNING, PAPER
from tests.helpers import CAT_PATH, generate_random_boxes, write_test_file

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA"))]


def write_sample(path, pixels, boxes, class_id=0):
    Image.fromarray(pixels).save(path)
    objects = make_objects(np.array(boxes, float).reshape(-1, 4), np.full(len(boxes), class_id))
    return Sample(str(path), pixels.shape[1], pixels.shape[0], objects)


def write_rectangle_sample(path, class_id=0):
    """A white rectangle on black, left of the center."""
    pixels = np.zeros((100, 200, 3), np.uint8)
    pixels[20:60, 30:110] = 255
    return write_sample(path, pixels, [(30, 20, 110, 60)], class_id)


def create_loader(samples, recipe, size, **label_options):
    return BatchLoader(CachedImageDataset(samples, size), LabelTable(samples, **label_options), recipe, seed=0)


@pytest.mark.parametrize(
    "recipe",
    [PAPER, replace(FINE_TUNING, mosaic_probability=0), replace(FINE_TUNING, mosaic_probability=1)],
    ids=["paper", "single", "mosaic"],
)
def test_augmented_boxes_match_their_objects(tmp_path, recipe):
    recipe = replace(recipe, batch_size=32, color_strength=0)
    batch = create_loader([write_rectangle_sample(tmp_path / "a.png")], recipe, 128).load_batch(0, 0, 128)
    assert len(batch.targets.boxes) >= (64 if recipe.mosaic_probability else 32)
    for image_index, box in zip(batch.targets.image_indices, batch.targets.boxes.round().int(), strict=True):
        x0, y0, x1, y1 = box.tolist()
        brightness = batch.pixels[image_index, ..., 0].numpy()
        assert brightness[y0 + 1 : y1 - 1, x0 + 1 : x1 - 1].min(initial=255) > 150
        if not recipe.mosaic_probability:
            rows, columns = np.nonzero(brightness > 0.7 * brightness.max())
            assert np.allclose((columns.min(), rows.min(), columns.max() + 1, rows.max() + 1), box, atol=1)


def test_disabled_augmentation_returns_the_image(tmp_path):
    recipe = replace(FINE_TUNING, mosaic_probability=0, flip_probability=0, scale_strength=0, color_strength=0)
    pixels = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    batch = create_loader([write_sample(tmp_path / "a.png", pixels, [(1, 2, 30, 40)])], recipe, 64).load_batch(0, 0, 64)
    assert (batch.pixels.numpy() == pixels).all()
    assert batch.targets.boxes.tolist() == [[1, 2, 30, 40]] * recipe.batch_size


def test_batches_keep_every_object_and_the_cache_keeps_its_limit(tmp_path):
    rng = np.random.default_rng(0)
    pixels = np.zeros((96, 96, 3), np.uint8)
    samples = [
        write_sample(tmp_path / f"{index}.png", pixels, generate_random_boxes(rng, 300, 10) + (40, 40, 44, 44))
        for index in range(8)
    ]
    dataset = CachedImageDataset(samples, 96, cache_bytes=60_000)
    recipe = replace(FINE_TUNING, batch_size=8, mosaic_probability=0)
    batch = BatchLoader(dataset, LabelTable(samples), recipe, seed=0).load_batch(0, 0, 96)
    assert batch.targets.image_indices.bincount().tolist() == [300] * 8
    assert len(dataset._cache) == 2


def test_mosaics_stay_within_a_dataset_and_get_its_class_mask(tmp_path):
    dataset_indices = np.array([0, 1, 0, 1, 1])
    samples = [write_rectangle_sample(tmp_path / f"{i}.png", class_id) for i, class_id in enumerate(dataset_indices)]
    labeled_classes = np.array([[True, False, True], [False, True, True]])
    recipe = replace(FINE_TUNING, batch_size=40, mosaic_probability=0.5)
    loader = create_loader(samples, recipe, 64, dataset_indices=dataset_indices, labeled_classes=labeled_classes)
    batch = loader.load_batch(0, 0, 64)
    batch_datasets = dataset_indices[batch.source_indices[:, 0]]
    assert set(batch.source_indices[:, 1]) == {-1, 0, 1, 2, 3, 4}
    assert (batch.targets.class_mask.numpy() == labeled_classes[batch_datasets]).all()
    assert (batch.targets.class_ids.numpy() == batch_datasets[batch.targets.image_indices]).all()


@pytest.mark.parametrize(("exponent", "expected_count"), [(1, 10), (0.5, 25), (0, 50)])
def test_dataset_size_exponent_sets_a_small_datasets_share(tmp_path, exponent, expected_count):
    samples = [write_rectangle_sample(tmp_path / "a.png")] * 100
    dataset_indices = np.repeat([0, 1], [90, 10])
    recipe = replace(FINE_TUNING, batch_size=100, dataset_size_exponent=exponent)
    loader = create_loader(samples, recipe, 64, dataset_indices=dataset_indices, labeled_classes=np.ones((2, 1), bool))
    assert dataset_indices[loader.load_batch(0, 0, 64).source_indices[:, 0]].sum() == expected_count


def test_a_prefetched_batch_equals_a_direct_one(tmp_path):
    loader = create_loader([write_rectangle_sample(tmp_path / "a.png")], FINE_TUNING, 64)
    loader.prefetch_batch(16, 0, 64)
    assert torch.equal(loader.load_batch(16, 0, 64).pixels, loader.load_batch(16, 0, 64).pixels)
    assert not torch.equal(loader.load_batch(16, 0, 64).pixels, loader.load_batch(32, 0, 64).pixels)


@pytest.mark.parametrize("device", DEVICES)
def test_device_loader_matches_the_opencv_loader(tmp_path, monkeypatch, device):
    monkeypatch.setattr("lookonce.training.data.device_loader.UPLOAD_IMAGE_COUNT", 2)
    monkeypatch.setattr("lookonce.training.data.device_loader.MAX_RENDERED_PIXELS", 5 * 96 * 96)
    photo = Image.open(CAT_PATH).convert("RGB")
    samples = [
        write_sample(
            tmp_path / f"{index}.png", np.array(photo.resize(size).rotate(90 * index)), [(5, 5, 30, 25)], index
        )
        for index, size in enumerate([(40, 30), (96, 96), (451, 300), (50, 200), (100, 60)])
    ]
    write_test_file(tmp_path / "1.png", "not an image")
    recipe = replace(FINE_TUNING, mosaic_probability=0.5)
    dataset = CachedImageDataset(samples, 96, cache_bytes=0)
    loader = DeviceBatchLoader(dataset, LabelTable(samples), recipe, 0, torch.device(device))

    actual = loader.load_batch(7, 0, 96)
    expected = create_loader(samples, recipe, 96).load_batch(7, 0, 96)
    assert list(dataset.unreadable) == [1]
    assert (actual.source_indices == expected.source_indices).all()
    assert torch.equal(actual.targets.boxes, expected.targets.boxes)
    assert torch.equal(actual.targets.class_ids, expected.targets.class_ids)
    assert (actual.pixels.cpu().int() - expected.pixels).abs().max() <= 3


def test_an_epoch_holds_each_image_once_and_epochs_differ():
    sampler = ImageSampler(np.ones(50), np.arange(50) % 3, seed=0)
    epochs = sampler.get_indices(0, 150).reshape(3, 50)
    assert (np.sort(epochs) == np.arange(50)).all()
    assert (epochs[0] != epochs[1]).any()
    assert (sampler.get_indices(45, 10) == epochs.ravel()[45:55]).all()


def test_rare_classes_are_oversampled():
    """Of 1,000 images, 5 hold class 1, 900 only class 0, and 95 nothing."""
    image_indices = np.array([*range(905), 0, 0, 1, 2, 3, 4])
    class_ids = np.array([0] * 905 + [1] * 6)
    weights = compute_repeat_factors(image_indices, class_ids, 1000)
    assert np.allclose(weights, [2] * 5 + [1] * 900 + [0.3] * 95)
    counts = np.bincount(ImageSampler(weights, np.zeros(1000, int), seed=0).get_indices(0, 1000), minlength=1000)
    assert np.abs(counts - weights / weights.mean()).max() < 1
