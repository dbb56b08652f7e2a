import numpy as np
from PIL import Image

from lookonce.datasets.fingerprints import BLOCK_SIZE, DescriptorCache, find_copies, find_similar_pairs
from tests.helpers import ASTRONAUT_PATH, CAT_PATH, write_blank_image


def test_resized_photo_is_a_copy_but_a_changed_one_is_not(tmp_path):
    photo = Image.open(ASTRONAUT_PATH).convert("RGB")
    photo.resize((200, 200)).save(tmp_path / "resized.jpg", quality=70)
    photo.paste((0, 255, 0), (300, 300, 312, 312))
    photo.save(tmp_path / "changed.png")
    paths = [str(tmp_path / "resized.jpg"), str(tmp_path / "changed.png"), str(CAT_PATH)]
    assert find_copies(paths, [str(ASTRONAUT_PATH)], DescriptorCache()) == {paths[0]: str(ASTRONAUT_PATH)}
    assert find_copies(paths, [str(ASTRONAUT_PATH)], None) == {}


def test_frames_that_differ_in_a_tiny_object_are_not_copies(tmp_path):
    paths = [str(tmp_path / f"{index}.jpg") for index in range(2)]
    for index, path in enumerate(paths):
        frame = Image.open(CAT_PATH).convert("RGB").resize((1920, 1080))
        frame.paste((255, 255, 255), (500 * index, 500, 500 * index + 8, 508))
        frame.save(path)
    assert find_copies(paths[1:], paths[:1], DescriptorCache()) == {}


def test_flat_images_are_copies_only_if_identical(tmp_path):
    paths = [
        str(write_blank_image(tmp_path / f"{n}.png", color=color)) for n, color in enumerate(["red", "red", "blue"])
    ]
    assert find_copies(paths[1:], paths[:1], DescriptorCache()) == {paths[1]: paths[0]}


def test_blocked_search_finds_nearly_all_pairs():
    rng = np.random.default_rng(0)
    originals = rng.standard_normal((3 * BLOCK_SIZE, 256), np.float32)
    descriptors = np.vstack([originals, originals + 0.1 * rng.standard_normal(originals.shape, np.float32)])
    descriptors /= np.linalg.norm(descriptors, axis=1, keepdims=True)
    pairs = {frozenset(pair) for pair in find_similar_pairs(descriptors, 0.97)}
    assert pairs <= {frozenset((index, index + len(originals))) for index in range(len(originals))}
    assert len(pairs) > 0.99 * len(originals)
