"""Builds a Dataset from a reader's records: it reads the image sizes, repairs the boxes and assigns the class ids."""

import gc
import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from lookonce.core.errors import InputError, TooLargeError
from lookonce.core.metadata import MAX_CLASSES
from lookonce.datasets.coordinate_frames import resolve_coordinate_frames
from lookonce.datasets.dataset import ALL_CROWDS_MESSAGE, OBJECT_DTYPE, Dataset, Sample
from lookonce.datasets.image_headers import scan_image_header
from lookonce.datasets.misspellings import Misspelling, find_misspellings
from lookonce.datasets.parsing import Box
from lookonce.datasets.provenance import read_label_model
from lookonce.datasets.reader import DatasetReader, ImageRecord
from lookonce.datasets.units import check_pixel_units, check_split_units
from lookonce.media.headers import ImageHeader

ROUNDING_TOLERANCE = 0.05  # pixels; clipping by less than this is not reported

type _Image = tuple[ImageRecord, ImageHeader]


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Loading allocates millions of acyclic tuples, and the collector's passes over them would add 40% to its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class DatasetBuilder:
    """Builds one Dataset from `reader`. A class in `trusted_names` is never treated as a misspelling."""

    def __init__(self, reader: DatasetReader, trusted_names: Collection[str] = ()) -> None:
        self._reader = reader
        self._problems = reader.problems
        self._trusted_names = trusted_names
        self._headers: dict[ImageRecord, ImageHeader | None] = {}

    @_pause_garbage_collection()
    def build_dataset(self, splits: Iterable[str] | None = None) -> Dataset:
        """Read `splits`, by default all. The images of other splits are never opened.

        Raises:
            InputError: No split is usable, or there are more than MAX_CLASSES classes.
        """
        reader = self._reader
        images_by_split = {}
        split_errors = {}
        for split in reader.split_locations if splits is None else splits:
            try:
                images_by_split[split] = self._read_split(split)
            except InputError as error:
                split_errors[split] = error
                self._problems.add("note" if split in reader.optional_splits else "error", error.reason, error.location)
        if not images_by_split:
            raise next(iter(split_errors.values()))

        headers = dict(image for images in images_by_split.values() for image in images)
        classes, class_ids = self._assign_class_ids(headers)
        sample_by_record = {
            record: self._create_sample(record, header, class_ids)
            for record, header in headers.items()
            if not record.error
        }
        samples_by_split = {}
        for split, images in images_by_split.items():
            if samples := [sample_by_record[record] for record, _ in images if not record.error]:
                samples_by_split[split] = samples
            else:
                split_errors[split] = self._create_empty_split_error(split, images[0][0].error)
        return Dataset(
            reader.format_name,
            reader.index.root,
            classes,
            samples_by_split,
            self._problems.to_list(),
            [reader.category_ids[name] for name in classes] if reader.category_ids else None,
            reader.is_voc2007,
            split_errors,
            read_label_model(reader.index.root),
        )

    def _read_split(self, split: str) -> list[_Image]:
        images: dict[str, _Image] = {}
        new_images = []
        first_error = None
        for record in self._reader.read_split(split):
            is_new = record not in self._headers  # trainval repeats the records of train and val
            if is_new:
                self._headers[record] = self._validate_record(record, images.get(record.image))
            if header := self._headers[record]:
                images[record.image] = (record, header)
                if is_new:
                    new_images.append((record, header))
            first_error = first_error or record.error
        resolve_coordinate_frames(new_images, self._problems)
        usable_images = [image for image in images.values() if not image[0].error]
        if not usable_images:
            first_error = first_error or next((record.error for record, _ in images.values()), None)
            raise self._create_empty_split_error(split, first_error)
        location = self._reader.split_locations[split]
        check_split_units(usable_images, self._reader.box_layout, location, self._problems)
        if {annotation.crowd for record, _ in usable_images for annotation in record.annotations} == {True}:
            self._problems.add("note", ALL_CROWDS_MESSAGE, location)
        return usable_images

    def _validate_record(self, record: ImageRecord, earlier_image: _Image | None) -> ImageHeader | None:
        """Return the image's header, or None if the record is invalid or repeats the split's `earlier_image`."""
        try:
            if record.error:
                raise record.error
            if earlier_image:
                _check_same_annotations(earlier_image[0], record)
                return None
            header = scan_image_header(record.image)
            check_pixel_units(record, header)
        except InputError as error:
            record.error = error
            self._problems.add_error(error, record.image or None)
            return None
        return header

    def _create_empty_split_error(self, split: str, cause: InputError | None) -> InputError:
        reason = f"has no usable image. {cause}" if cause else "has no labeled image"
        return InputError(self._reader.split_locations[split], f"the split {split} {reason}")

    def _assign_class_ids(self, records: Collection[ImageRecord]) -> tuple[list[str], dict[str, int]]:
        """Return the classes, and the id of each spelling. Classes that no file declares are in alphabetical order."""
        declared_names = self._reader.class_names
        box_counts = Counter(annotation.class_name for record in records for annotation in record.annotations)
        if len(box_counts.keys() | declared_names.keys()) > MAX_CLASSES:
            raise TooLargeError(self._reader.index.root, f"exceeds the limit of {MAX_CLASSES:,} classes")
        spellings = {name: name for name in box_counts}
        if misspellings := find_misspellings(box_counts):
            spellings = {}
            for record in records:
                names = sorted({annotation.class_name for annotation in record.annotations})
                corrections = {name: self._correct_name(name, misspellings.get(name), record) for name in names}
                if not record.error:
                    spellings |= corrections
        classes = [*declared_names, *sorted(set(spellings.values()) - declared_names.keys())]
        class_ids = {name: class_id for class_id, name in enumerate(classes)}
        return classes, {spelling: class_ids[name] for spelling, name in spellings.items()}

    def _correct_name(self, name: str, misspelling: Misspelling | None, record: ImageRecord) -> str:
        """Return the class that `name` stands for. A typo sets the error of `record`."""
        if misspelling is None or name in self._trusted_names:
            return name
        correct_name, kind = misspelling
        if name in self._reader.class_names or kind == "similar":
            message = f"the class {name!r} resembles {correct_name!r}; they are separate classes"
            self._problems.add("note", message, record.location, record.image)
        elif kind == "variant":
            self._report_repair(
                f"the class {name!r} differs in case or spacing, and was read as {correct_name!r}", record
            )
            return correct_name
        else:
            record.error = InputError(record.location, f"the class {name!r} looks like a typo of {correct_name!r}")
            self._problems.add_error(record.error, record.image)
        return name

    def _create_sample(self, record: ImageRecord, header: ImageHeader, class_ids: dict[str, int]) -> Sample:
        width, height, _ = header
        x_scale, y_scale = (width, height) if record.is_normalized else (1, 1)
        rows = []
        original_rows = {}
        is_repaired = False
        for (x0, y0, x1, y1), class_name, is_difficult, is_crowd, area in record.annotations:
            box = (x0 * x_scale, y0 * y_scale, x1 * x_scale, y1 * y_scale)
            class_id = class_ids[class_name]
            key = (box, class_id, is_crowd)
            if key in original_rows:
                self._report_repair("a repeated box counts once", record)
                continue
            row = original_rows[key] = (box, class_id, is_difficult, is_crowd, _get_area(box, area))
            if 0 <= box[0] < box[2] <= width and 0 <= box[1] < box[3] <= height:
                rows.append(row)
                continue
            is_repaired = True
            if repaired_box := self._repair_box(box, width, height, record):
                rows.append((repaired_box, class_id, is_difficult, is_crowd, _get_area(repaired_box, area)))
        keeps_original = is_repaired and record.image_id is not None
        original_objects = np.array(list(original_rows.values()), OBJECT_DTYPE) if keeps_original else None
        return Sample(record.image, width, height, np.array(rows, OBJECT_DTYPE), record.image_id, original_objects)

    def _repair_box(self, box: Box, width: int, height: int, record: ImageRecord) -> Box | None:
        x0, y0, x1, y1 = ordered_box = (min(box[::2]), min(box[1::2]), max(box[::2]), max(box[1::2]))
        clipped_box = (max(x0, 0), max(y0, 0), min(x1, width), min(y1, height))
        if clipped_box[2] - clipped_box[0] < 1e-9 or clipped_box[3] - clipped_box[1] < 1e-9:
            self._report_repair("a box with no area inside the image was dropped", record)
            return None
        if ordered_box != box:
            self._report_repair("a box's swapped corners were put in order", record)
        if math.dist(ordered_box, clipped_box) > ROUNDING_TOLERANCE:
            self._report_repair("a box partly outside the image was clipped", record)
        return clipped_box

    def _report_repair(self, message: str, record: ImageRecord) -> None:
        self._problems.add("repair", message, record.location, record.image)


def _get_area(box: Box, stated_area: float | None) -> float:
    if stated_area is not None:
        return stated_area
    # Rounding errors must not move a box across one of COCO's area limits.
    return round((box[2] - box[0]) * (box[3] - box[1]) * 1e6) / 1e6


def _check_same_annotations(earlier_record: ImageRecord, record: ImageRecord) -> None:
    """Exclude an image that two records annotate differently."""
    if earlier_record.annotations != record.annotations:
        reason = f"the image has other annotations in {earlier_record.location}; keep one of the two"
        earlier_record.error = InputError(record.location, reason)
        raise earlier_record.error
