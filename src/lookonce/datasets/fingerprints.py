"""Comparison of images by content: identical files, re-encoded or resized copies, and near-duplicates."""

import hashlib
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np
from PIL import Image

from lookonce.core.concurrency import get_cpu_count, map_in_threads
from lookonce.core.errors import InputError
from lookonce.core.progress import show_progress
from lookonce.media.images import read_image, read_image_size

DESCRIPTOR_SIDE = 16
MIN_CONTRAST = 2  # the standard deviation of a descriptor's gray levels; flatter images are never compared
COPY_SIMILARITY = 0.99
COPY_CHECK_DIVISOR = 4  # copies are compared at this fraction of their resolution, which hides JPEG artifacts
MAX_COPY_CHECK_SIDE = 512
MAX_COPY_DIFFERENCE = 20  # gray levels, in any pixel
BLOCK_SIZE = 1024  # the number of descriptors that are compared pairwise
SEARCH_ROUNDS = 6
_TASK_SIZE = 32


def map_files[Output](function: Callable[[str], Output], paths: Sequence[str]) -> list[Output]:
    """Return `function(path)` for each path, computed on all CPUs."""
    tasks = itertools.batched(paths, _TASK_SIZE, strict=False)
    outputs = map_in_threads(lambda task: list(map(function, task)), tasks, get_cpu_count())
    return list(show_progress(itertools.chain.from_iterable(outputs), len(paths)))


def compute_digest(path: str) -> str:
    """Return 64 bits of the SHA-256 of a file, as hexadecimal text. It is empty if the file is unreadable."""
    try:
        with open(path, "rb", buffering=0) as file:
            digest = hashlib.sha256()
            while chunk := file.read(1 << 18):
                digest.update(chunk)
    except OSError:
        return ""
    return digest.hexdigest()[:16]


def get_file_size(path: str) -> int:
    """Return the size of a file in bytes, or 0 if it does not exist."""
    with suppress(OSError):
        return os.path.getsize(path)
    return 0


class DescriptorCache:
    """Computes the descriptor of each image once.

    Attributes:
        errors: The decoding error of each image that could not be read.
    """

    def __init__(self) -> None:
        self.errors: dict[str, InputError] = {}
        self._thumbnails: dict[str, np.ndarray] = {}

    def get_descriptors(self, paths: Sequence[str]) -> np.ndarray:
        """Return (N, 256) unit vectors, whose dot product is the correlation of two images. Zero for a flat image."""
        missing_paths = [path for path in dict.fromkeys(paths) if path not in self._thumbnails]
        self._thumbnails.update(zip(missing_paths, map_files(self._read_thumbnail, missing_paths), strict=True))
        descriptors = np.array([self._thumbnails[path] for path in paths], np.float32).reshape(-1, DESCRIPTOR_SIDE**2)
        descriptors -= descriptors.mean(1, keepdims=True)
        norms = np.linalg.norm(descriptors, axis=1, keepdims=True)
        descriptors /= np.where(norms < MIN_CONTRAST * DESCRIPTOR_SIDE, np.inf, norms)
        return descriptors

    def _read_thumbnail(self, path: str) -> np.ndarray:
        try:
            return np.asarray(_read_square(path, DESCRIPTOR_SIDE).convert("L"))
        except InputError as error:
            self.errors[path] = error
            return np.zeros((DESCRIPTOR_SIDE, DESCRIPTOR_SIDE), np.uint8)


def find_similar_pairs(
    descriptors: np.ndarray, min_similarity: float, sides: np.ndarray | None = None
) -> Iterator[tuple[int, int]]:
    """Yield index pairs that link each image to its most similar earlier and later one, if similar enough.

    Up to BLOCK_SIZE images are compared exactly. More are sorted by random projections, and compared within blocks,
    so the time is linear.

    Args:
        descriptors: (N, D) from `DescriptorCache`.
        min_similarity: The minimum correlation of a pair.
        sides: (N,) if given, only images with different values are paired.
    """
    rng = np.random.default_rng(0)
    image_count = len(descriptors)
    for round_index in range(SEARCH_ROUNDS if image_count > BLOCK_SIZE else 1):
        signs = descriptors @ rng.standard_normal((descriptors.shape[1], 24), np.float32) > 0
        order = np.argsort(signs @ (1 << np.arange(24)), kind="stable")
        for block in np.split(order, range(BLOCK_SIZE - round_index * 131, image_count, BLOCK_SIZE)):
            if len(block) < 2:
                continue
            similarities = np.tril(descriptors[block] @ descriptors[block].T, -1)
            if sides is not None:
                similarities *= sides[block, None] != sides[block]
            for axis in (0, 1):
                rows = np.flatnonzero(similarities.max(axis) >= min_similarity)
                partners = similarities.take(rows, 1 - axis).argmax(axis)
                yield from zip(block[rows].tolist(), block[partners].tolist(), strict=True)


def find_copies(
    paths: Sequence[str], reference_paths: Sequence[str], descriptor_cache: DescriptorCache | None
) -> dict[str, str]:
    """Return the reference image of each of `paths` that is a copy of one.

    Identical files are always found. With `descriptor_cache`, so are re-encoded and resized copies.
    """
    references = set(reference_paths)
    copies = {path: path for path in paths if path in references}
    if not references:
        return copies
    paths = [path for path in dict.fromkeys(paths) if path not in copies]
    all_paths = [*dict.fromkeys(reference_paths), *paths]
    sizes = dict(zip(all_paths, map(get_file_size, all_paths), strict=True))
    shared_sizes = {sizes[path] for path in references} & {sizes[path] for path in paths} - {0}
    same_size_paths = [path for path in all_paths if sizes[path] in shared_sizes]
    references_by_digest: dict[str, str] = {}
    for path, digest in zip(same_size_paths, map_files(compute_digest, same_size_paths), strict=True):
        if path in references and digest:
            references_by_digest.setdefault(digest, path)
        elif digest in references_by_digest:
            copies[path] = references_by_digest[digest]
    if descriptor_cache is not None:
        sides = np.arange(len(all_paths)) < len(references)
        pairs = find_similar_pairs(descriptor_cache.get_descriptors(all_paths), COPY_SIMILARITY, sides)
        for reference_index, index in sorted({(min(pair), max(pair)) for pair in pairs}):
            if all_paths[index] not in copies and _have_same_pixels(all_paths[index], all_paths[reference_index]):
                copies[all_paths[index]] = all_paths[reference_index]
    return copies


def _have_same_pixels(path_a: str, path_b: str) -> bool:
    """Tell a copy from another frame of a fixed camera, in which a small object has moved."""
    with suppress(InputError):
        shortest_side = min(*read_image_size(path_a), *read_image_size(path_b))
        side = min(max(shortest_side // COPY_CHECK_DIVISOR, DESCRIPTOR_SIDE), MAX_COPY_CHECK_SIDE)
        pixels_a, pixels_b = (np.asarray(_read_square(path, side), int) for path in (path_a, path_b))
        return bool(np.abs(pixels_a - pixels_b).mean(2).max() <= MAX_COPY_DIFFERENCE)
    return False


def _read_square(path: str, side: int) -> Image.Image:
    image = read_image(path, min_size=2 * side)
    # A JPEG that is decoded at a reduced scale has partial pixels at its edges, which must not shift the content.
    divisor = 2 ** round(np.log2(image.width / image.pixels.shape[1]))
    box = (0, 0, image.width / divisor, image.height / divisor)
    return Image.fromarray(image.pixels).resize((side, side), Image.Resampling.BILINEAR, box, reducing_gap=4)
