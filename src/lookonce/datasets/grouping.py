"""Groups the images that must be in the same split: copies, near-duplicates, augmentations and frames of one video."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from lookonce.datasets.dataset import Sample
from lookonce.datasets.file_index import get_directory, get_stem
from lookonce.datasets.fingerprints import DescriptorCache, compute_digest, find_similar_pairs, map_files
from lookonce.media.directories import get_natural_sort_key

NEAR_DUPLICATE_SIMILARITY = 0.97
FRAME_SIMILARITY = 0.85  # of consecutive images in a numbered series
MIN_SIMILAR_FRAME_SHARE = 1 / 3  # of a series that is one video, with cuts or fast motion

_ROBOFLOW_SUFFIX_PATTERN = re.compile(r"(?:_(?:jpe?g|png))?\.rf\.[0-9a-zA-Z]+$", re.IGNORECASE)
_VIDEO_NAME_PATTERN = re.compile(r"(?<![a-z])(?:frames?|vid|video|clip|mp4|mov|avi|mkv|webm)(?![a-z])", re.IGNORECASE)

type _Link = tuple[int, int]


def group_related_images(samples: Sequence[Sample], descriptor_cache: DescriptorCache | None) -> list[list[int]]:
    """Return the indices into `samples` of each group, in the natural order of their paths.

    Without `descriptor_cache`, no image is opened, and only file names are used.
    """
    paths = [sample.path for sample in samples]
    source_stems = [_ROBOFLOW_SUFFIX_PATTERN.sub("", get_stem(path)) for path in paths]
    # Roboflow gives every augmentation of an image its original stem and another hash.
    links = list(
        _link_equal_keys(s if s != get_stem(path) else "" for s, path in zip(source_stems, paths, strict=True))
    )
    descriptors = None
    if descriptor_cache is not None:
        descriptors = descriptor_cache.get_descriptors(paths)
        links += find_similar_pairs(descriptors, NEAR_DUPLICATE_SIMILARITY)
        links += _link_equal_keys(map_files(compute_digest, paths))
    order = sorted(range(len(paths)), key=lambda index: get_natural_sort_key(paths[index]))
    series: dict[tuple[str, str, int, int], list[int]] = {}
    for index in order:
        prefix = source_stems[index].rstrip("0123456789")
        if prefix != source_stems[index]:
            sample = samples[index]
            series.setdefault((get_directory(sample.path), prefix, sample.width, sample.height), []).append(index)
    for (_, prefix, _, _), indices in series.items():
        links += _link_frames(indices, bool(_VIDEO_NAME_PATTERN.search(prefix)), descriptors)
    return _find_components(order, links)


def _link_equal_keys(keys: Iterable[str]) -> Iterator[_Link]:
    first_indices: dict[str, int] = {}
    return ((first_indices.setdefault(key, index), index) for index, key in enumerate(keys) if key)


def _link_frames(indices: list[int], has_video_name: bool, descriptors: np.ndarray | None) -> Iterable[_Link]:
    """Link a numbered series if it is a video. Photos are numbered too, but few resemble their successor."""
    pairs = list(itertools.pairwise(indices))
    if has_video_name or descriptors is None or not pairs:
        return pairs if has_video_name else ()
    is_similar = np.vecdot(descriptors[indices[:-1]], descriptors[indices[1:]]) >= FRAME_SIMILARITY
    is_video = is_similar.sum() >= max(2, MIN_SIMILAR_FRAME_SHARE * len(pairs))
    return pairs if is_video else itertools.compress(pairs, is_similar)


def _find_components(order: list[int], links: Iterable[_Link]) -> list[list[int]]:
    """Return the connected components of the indices in `order`, by union-find."""
    parents = list(range(len(order)))

    def find_root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    for index_a, index_b in links:
        parents[find_root(index_a)] = find_root(index_b)
    components: dict[int, list[int]] = {}
    for index in order:
        components.setdefault(find_root(index), []).append(index)
    return list(components.values())
