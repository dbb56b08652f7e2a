"""The splits of a YOLO dataset: from Ultralytics' data.yaml, Darknet's obj.data, list files or directory names."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from lookonce.core.errors import InputError, format_error_message
from lookonce.core.files import MEGABYTE, read_text
from lookonce.datasets.file_index import FileIndex, get_stem
from lookonce.datasets.formats.yolo_labels import YoloTask
from lookonce.datasets.formats.yolo_names import ClassList, parse_yaml_names, read_class_list
from lookonce.datasets.parsing import MAX_SPLIT_FILE_BYTES, read_prefix
from lookonce.datasets.splits import (
    SPLIT_NAMES,
    UNSPLIT,
    can_share_images,
    find_split_name,
    is_unambiguous_split_name,
    normalize_split_name,
    sort_splits,
)
from lookonce.media.images import IMAGE_SUFFIXES

CONFIG_SUFFIXES = (".yaml", ".yml", ".data")
MAX_YAML_DEPTH = 16


@dataclass
class YoloSplit:
    """The images of one split.

    Attributes:
        location: The directory or file that declares it.
        error: Why the whole split is unusable.
        is_missing: Whether the config names a path that does not exist.
        entry_errors: One for each line of a list whose image was not found.
    """

    location: str
    image_paths: list[str] = field(default_factory=list)
    error: InputError | None = None
    is_missing: bool = False
    entry_errors: list[InputError] = field(default_factory=list)


@dataclass
class YoloLayout:
    """What a dataset declares apart from its label files. `task` says what its long rows are, if the config does."""

    index: FileIndex
    splits: dict[str, YoloSplit]
    class_list: ClassList | None = None
    task: YoloTask | None = None


class _YamlLoader(yaml.BaseLoader):
    """Keeps every scalar as text, so that "no" and "007" stay names. Scanning takes time in proportion to the depth."""

    def fetch_flow_collection_start(self, token_class: type) -> None:
        if self.flow_level >= MAX_YAML_DEPTH:
            raise yaml.YAMLError(f"it exceeds the limit of {MAX_YAML_DEPTH} nested brackets")
        super().fetch_flow_collection_start(token_class)


def read_config(path: str) -> dict[str, Any]:
    """Return the entries of a YAML file, or of a Darknet .data file, with lowercase keys and values as text."""
    text = read_text(path, MEGABYTE)
    content: object
    if path.lower().endswith(".data"):
        pairs = (line.partition("=") for line in text.splitlines())
        content = {key: value.strip() for key, separator, value in pairs if separator}
    else:
        try:
            content = yaml.load(text, _YamlLoader)
        except (yaml.YAMLError, RecursionError) as error:
            raise InputError(path, f"cannot be read as YAML: {format_error_message(error)}") from error
    if not isinstance(content, dict):
        return {}
    return {normalize_split_name(str(key).strip()): value for key, value in content.items()}


def read_layout(config_path: str, index: FileIndex) -> YoloLayout:
    """Return the layout that `config_path` describes. `index` is reused if it covers exactly that dataset."""
    config = read_config(config_path)
    config_directory = Path(config_path).parent
    sources, splits = _locate_sources(config, config_path)
    directories = [path if path.is_dir() else path.parent for paths in sources.values() for path in paths]
    extra_roots = [directory for directory in directories if not directory.is_relative_to(config_directory)]
    label_roots = [Path(replace_images_directory(os.path.join(directory, ""))) for directory in extra_roots]
    if extra_roots or index.root != config_directory:
        roots = dict.fromkeys([config_directory, *extra_roots, *filter(Path.is_dir, label_roots)])
        index = FileIndex(*roots, class_directories=index.class_directories)
    for name, paths in sources.items():
        splits[name] = splits.get(name) or _collect_images(name, paths, index)
    if not splits:
        splits = find_undeclared_splits(index)
    elif config_path.lower().endswith(".data"):  # it has no key for a test list
        used_paths = {path for paths in sources.values() for path in paths}
        for name, paths in _find_list_files(index).items():
            if name not in splits and used_paths.isdisjoint(paths):
                splits[name] = _collect_images(name, paths, index)
    _separate_nested_splits(splits, sources, index)
    return YoloLayout(index, sort_splits(splits), _read_names(config, config_path), _get_task(config))


def _get_task(config: dict[str, Any]) -> YoloTask | None:
    if "kpt_shape" in config or config.get("task") == "pose":
        return "pose"
    return "segment" if config.get("task") in ("segment", "obb") else None


def replace_images_directory(path: str) -> str:
    """Return `path` with its last directory named "images" replaced by "labels"."""
    prefix, separator, suffix = path.rpartition(f"{os.sep}images{os.sep}")
    return f"{prefix}{os.sep}labels{os.sep}{suffix}" if separator else path


def _read_names(config: dict[str, Any], config_path: str) -> ClassList | None:
    names = config.get("names")
    if isinstance(names, str) and names.lower().endswith((".names", ".txt", ".list", ".labels")):
        candidates = _get_candidate_paths(names, None, Path(config_path).parent)
        return next((read_class_list(path) for path in candidates if os.path.isfile(path)), None)
    return parse_yaml_names(names, config_path) if names else None


def _locate_sources(config: dict[str, Any], config_path: str) -> tuple[dict[str, list[Path]], dict[str, YoloSplit]]:
    """Return the directories and list files of each split, and the splits for which one does not exist."""
    sources: dict[str, list[Path]] = {}
    missing_splits = {}
    for name in SPLIT_NAMES:
        entries = config.get(name) or []
        entries = entries if isinstance(entries, list) else [entries]
        if not all(isinstance(entry, str) for entry in entries):
            raise InputError(config_path, f"{name!r} must be a path or a list of paths")
        for entry in dict.fromkeys(entries):
            if entry in ("null", "~", "None"):
                continue
            candidates = _get_candidate_paths(entry, config.get("path"), Path(config_path).parent)
            if path := next(filter(os.path.exists, candidates), None):
                sources.setdefault(name, []).append(path)
            else:
                error = InputError(config_path, f"{name!r} was not found; tried {', '.join(map(str, candidates))}")
                missing_splits[name] = YoloSplit(config_path, error=error, is_missing=True)
    return sources, missing_splits


def _get_candidate_paths(entry: str, base: object, config_directory: Path) -> list[Path]:
    """Return the path as written, and then ever shorter suffixes of it in `config_directory`."""
    path = Path(entry.replace("\\", "/"))
    parts = [part for part in path.parts if part not in ("..", path.anchor)]
    candidates = []
    if path.parts[:1] == ("..",):  # Roboflow writes ../train/images for a directory beside the YAML file
        candidates.append(config_directory.joinpath(*parts))
    if isinstance(base, str) and base:
        candidates.append(config_directory / base.replace("\\", "/") / path)
    candidates.append(config_directory / path)
    # A suffix must keep the split's name: without it, "images" could be the directory of every split.
    has_named_parent = len(parts) > 1 and find_split_name(parts[-2]) and is_unambiguous_split_name(parts[-2])
    starts = range(len(parts) - 1 if has_named_parent else len(parts))
    candidates += [config_directory.joinpath(*parts[start:]) for start in starts[-8:]]
    return list(dict.fromkeys(Path(os.path.normpath(candidate)) for candidate in candidates))


def _collect_images(name: str, sources: list[Path], index: FileIndex) -> YoloSplit:
    split = YoloSplit(str(sources[0]))
    try:
        for source in dict.fromkeys(sources):
            if source.is_dir():
                paths = index.list_directory_images(str(source))
                if not paths:
                    raise InputError(source, f"the directory of the split {name} has no images")
                split.image_paths += paths
            else:
                _read_list_file(str(source), name, split, index)
    except InputError as error:
        split.error = error
    split.image_paths = list(dict.fromkeys(split.image_paths))
    return split


def _read_list_file(list_path: str, name: str, split: YoloSplit, index: FileIndex) -> None:
    lines = [line.strip() for line in read_text(list_path, MAX_SPLIT_FILE_BYTES).splitlines()]
    if not any(lines):
        raise InputError(list_path, f"the list of the split {name} is empty")
    for line_number, line in enumerate(lines, 1):
        try:
            if line and (path := index.find_image(line, list_path, name)):
                split.image_paths.append(path)
            elif line:
                raise InputError(f"{list_path}:{line_number}", "a listed image was not found")
        except InputError as error:
            split.entry_errors.append(error)


def _find_list_files(index: FileIndex) -> dict[str, list[Path]]:
    """Return the files such as train.txt and Validation.txt that list images, by split."""
    list_paths: dict[str, list[Path]] = {}
    for path in index.get_files(".txt"):
        if index.has_image_stem(path) or not (name := find_split_name(get_stem(path))):
            continue
        first_line = read_prefix(path).partition(b"\n")[0].strip().decode(errors="replace")
        is_image_name = os.path.splitext(first_line)[1].lower() in IMAGE_SUFFIXES or index.has_image_stem(first_line)
        if is_image_name or (not first_line and normalize_split_name(get_stem(path)) == name):
            list_paths.setdefault(name, []).append(Path(path))
    return list_paths


def find_undeclared_splits(index: FileIndex) -> dict[str, YoloSplit]:
    """Return the splits of the list files, and assign the images that those omit by their directories."""
    splits = {name: _collect_images(name, paths, index) for name, paths in _find_list_files(index).items()}
    listed_splits = set(splits)
    listed_paths = {path for split in splits.values() for path in split.image_paths}
    for name, directory in () if splits else index.split_directories.items():
        splits[name] = YoloSplit(directory)
    for path in index.image_paths:
        name = index.get_split(path)
        if name not in listed_splits and path not in listed_paths:
            if name not in splits:
                splits[name] = YoloSplit(index.split_directories.get(name, str(index.root)))
            splits[name].image_paths.append(path)
    return splits


def _separate_nested_splits(splits: dict[str, YoloSplit], sources: dict[str, list[Path]], index: FileIndex) -> None:
    """With `train: images` and `test: images/test`, remove the test images from train.

    A nested directory that is named as a test split is separated too, if the config does not mention it.
    """
    directories = {name: [path for path in paths if path.is_dir()] for name, paths in sources.items()}
    test_directory = index.split_directories.get("test")
    if test_directory and not any(path.is_relative_to(test_directory) for ps in directories.values() for path in ps):
        directories.setdefault("test", []).append(Path(test_directory))
    for name, split in list(splits.items()):
        own_directories = set(directories.get(name, ()))
        for other_name, other_directories in directories.items():
            if name == UNSPLIT or can_share_images(name, other_name):
                continue
            nested_directories = [str(path) for path in other_directories if own_directories.intersection(path.parents)]
            other_paths = {path for directory in nested_directories for path in index.list_directory_images(directory)}
            if nested_paths := [path for path in split.image_paths if path in other_paths]:
                split.image_paths = [path for path in split.image_paths if path not in other_paths]
                splits.setdefault(other_name, YoloSplit(nested_directories[0], nested_paths))
