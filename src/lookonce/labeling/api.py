"""`label`: the function behind the command of that name."""

import logging
import os
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from lookonce.core.arguments import check_number
from lookonce.core.errors import ErrorHandler, InputError, LookonceError, UsageError, require_extra
from lookonce.core.text import format_truncated_list
from lookonce.datasets.dataset import Sample
from lookonce.datasets.staging import create_staging_directory
from lookonce.datasets.writer import create_writer
from lookonce.inference.config import RuntimeConfig, parse_device
from lookonce.labeling.cache import CandidateCache
from lookonce.labeling.config import DEFAULT_LABEL_MODEL, LABEL_PRECISIONS, LabelingConfig
from lookonce.labeling.output import REVIEW_FILE_NAME, count_boxes, write_dataset
from lookonce.labeling.prompts import ClassPrompts, build_prompts
from lookonce.labeling.thresholds import MIN_CANDIDATE_SCORE, check_credibility, select_thresholds
from lookonce.media.sources import list_sources

if TYPE_CHECKING:
    from lookonce.labeling.pipeline import ImageCandidates, LabelInput

type PathLike = str | os.PathLike[str]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LabelingResult(os.PathLike):
    """What `label` wrote. It acts as the dataset's path, so `train` and `load_dataset` accept it.

    Attributes:
        directory: The dataset.
        review_path: The page that shows the least certain images first.
        image_count: The number of images in the dataset.
        box_counts: The number of boxes, by class name.
        thresholds: The score threshold, by class name. Unless `score` was given, an image's best box needs less.
        errors: The errors of the inputs that were skipped.
    """

    directory: Path
    review_path: Path
    image_count: int
    box_counts: dict[str, int]
    thresholds: dict[str, float]
    errors: list[LookonceError]

    def __fspath__(self) -> str:
        return os.fspath(self.directory)


def label(
    sources: PathLike | Iterable[PathLike],
    classes: ClassPrompts,
    out: PathLike,
    *,
    format: str = "yolo",
    score: float | None = None,
    stride: int | None = None,
    model: PathLike = DEFAULT_LABEL_MODEL,
    size: int | None = None,
    precision: str = "auto",
    device: str | None = None,
    threads: int | None = None,
    on_error: ErrorHandler = log.warning,
) -> LabelingResult:
    """Label images and videos with an open-vocabulary detector, and write a dataset that is marked as model-labelled.

    The model's output for each image is cached, so a repeated call continues an interrupted one.

    Args:
        sources: Images, video files, directories or globs.
        classes: "a,b", a list of names, or a mapping from name to prompt. In text, "name=prompt" sets a prompt.
        out: The dataset's directory. It must be new or empty.
        format: "yolo", "voc" or "coco".
        score: The score threshold of all classes. Default: one for each class, selected from its scores.
        stride: Consider every Nth frame of a video. Default: two frames per second. Near-duplicates are always dropped.
        model: A name on the Hugging Face Hub, or a directory written by `save_pretrained`.
        size: The side of an OWL model's input, in pixels. Default: 640 for the default model, and otherwise the
            model's training size.
        precision: "float32", "int8", or "auto" for int8 on x86 CPUs.
        device: "cpu", "cuda", "cuda:1" or "mps". Default: the fastest.
        threads: The number of CPU threads. Default: the available CPUs.
        on_error: Called with the error of an input that cannot be read, which is skipped. The default logs it.

    Raises:
        UsageError: An argument is invalid, or `out` is not empty.
        InputError: The model cannot be loaded, or a file cannot be written.
        LookonceError: No image is readable, no score is credible, or no box exceeds `score`. Nothing is written.
    """
    require_extra("label", "labeling")
    score = None if score is None else check_number("score", score, MIN_CANDIDATE_SCORE, 1)
    if precision not in LABEL_PRECISIONS:
        raise UsageError(f"`precision` must be one of {', '.join(LABEL_PRECISIONS)}, got {precision!r}")
    runtime_config = RuntimeConfig(device=parse_device(device), precision=precision, threads=threads)
    config = LabelingConfig(build_prompts(classes), os.fspath(model), size, stride, runtime_config)
    class_names = list(config.prompts)
    writer = create_writer(format, out, class_names, label_model=config.model_name)
    errors: list[LookonceError] = []

    def record_error(error: LookonceError) -> None:
        errors.append(error)
        on_error(error)

    inputs = _list_inputs(sources, record_error)
    # Unlike a temporary directory, this one is on the dataset's file system, and the run after a kill deletes it.
    with create_staging_directory(Path(out).resolve()) as frame_directory:
        images = compute_candidates(inputs, config, frame_directory, record_error) if inputs else []
        if not images:
            raise LookonceError("there is no readable image to label")
        candidates = [image.candidates for image in images]
        if score is None:
            check_credibility(candidates)
        thresholds = select_thresholds(candidates, len(class_names), score)
        samples = write_dataset(writer, images, thresholds, config)
    box_counts = count_boxes(samples, class_names)
    _log_missing_labels(samples, box_counts)
    return LabelingResult(
        directory=Path(out),
        review_path=Path(out) / REVIEW_FILE_NAME,
        image_count=len(samples),
        box_counts=box_counts,
        thresholds=dict(zip(class_names, thresholds.regular.tolist(), strict=True)),
        errors=errors,
    )


def _list_inputs(sources: PathLike | Iterable[PathLike], on_error: ErrorHandler) -> list[LabelInput]:
    """Expand `sources`, and report those that do not exist before the model loads."""
    sources = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
    if not all(isinstance(source, str | os.PathLike) for source in sources):
        raise UsageError("`sources` must be paths of images, videos or directories")
    inputs: list = []
    for item in dict.fromkeys(item for items in list_sources(sources) for item in items):
        if isinstance(item, InputError):
            on_error(item)
        else:
            inputs.append(item)
    return inputs


def compute_candidates(
    inputs: Sequence[LabelInput], config: LabelingConfig, frame_directory: Path, on_error: ErrorHandler
) -> list[ImageCandidates]:
    """Load the model, and return the candidates of each readable image and each distinct video frame."""
    # torch and transformers take seconds to import, so the arguments are checked first.
    from lookonce.labeling.open_vocabulary import load_detector
    from lookonce.labeling.pipeline import CandidatePipeline
    from lookonce.models.devices import select_device

    log.info("loading %s", config.model)
    class_names, prompts = list(config.prompts), list(config.prompts.values())
    device = select_device(config.runtime.device)
    detector, model_digest = load_detector(config.model, prompts, device, config.runtime.precision, config.size)
    with closing(CandidateCache(model_digest, class_names)) as cache:
        pipeline = CandidatePipeline(detector, class_names, cache, frame_directory, config.runtime.thread_count)
        return pipeline.process_inputs(inputs, config.stride, on_error)


def _log_missing_labels(samples: Sequence[Sample], box_counts: dict[str, int]) -> None:
    if names := [name for name, box_count in box_counts.items() if not box_count]:
        name_list = format_truncated_list(names)
        log.warning("no box was found for %s; try another description in `classes`, or a lower `score`", name_list)
    if (empty_count := sum(not len(sample.objects) for sample in samples)) > len(samples) / 2:
        log.warning("%d of %d images have no box; the model may not recognize these objects", empty_count, len(samples))
