"""The interface of a dataset reader, and the records that it yields."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, IntEnum
from typing import ClassVar, NamedTuple, Self

from lookonce.core.errors import InputError
from lookonce.datasets.dataset import CocoId
from lookonce.datasets.file_index import FileIndex
from lookonce.datasets.parsing import Box
from lookonce.datasets.problems import ProblemLog


class Annotation(NamedTuple):
    """One object as its file describes it. `box` is (x0, y0, x1, y1), 0-based."""

    box: Box
    class_name: str
    difficult: bool = False
    crowd: bool = False
    area: float | None = None


@dataclass(slots=True, eq=False)
class ImageRecord:
    """The annotations of one image, before any validation against that image.

    Attributes:
        image: The image's name as written. `DatasetReader.read_split` replaces it with the path, or "" if none exists.
        location: The annotation file in messages.
        stated_size: The (width, height) that the file states.
        is_normalized: Whether the boxes are fractions of the image size instead of pixels.
        split: The split, if the file states it for this image.
        error: Why the image must be excluded. With only some of its boxes, the others would count as background.
    """

    image: str
    location: str
    annotations: list[Annotation] = field(default_factory=list)
    stated_size: tuple[float, float] | None = None
    is_normalized: bool = False
    image_id: CocoId | None = None
    split: str | None = None
    error: InputError | None = None


class BoxLayout(Enum):
    """The meaning of the four numbers of a box in a file. The values are for messages."""

    CORNERS = "corners (x0, y0, x1, y1)"
    CORNER_AND_SIZE = "(x0, y0, width, height)"
    CENTER_AND_SIZE = "(center x, center y, width, height)"


class Confidence(IntEnum):
    """How strongly the files of a directory indicate a format."""

    NONE = 0
    SUFFIX = 1  # reading such files gives a more useful error than "no labels were found"
    STEM = 2
    CONTENT = 3


class DatasetReader(ABC):
    """Reads one format. Its constructor finds the splits, and opens no image.

    Attributes:
        format_name: The format's name in the registry.
        box_layout: The format's BoxLayout, if its files are commonly written with another one by mistake.
        split_locations: The file or directory that declares each split, including damaged and empty splits.
        optional_splits: Declared splits whose absence is a note instead of an error.
        class_names: The classes that the files declare, in order. It may grow while splits are read.
        category_ids: COCO's id of each class name.
        problems: Receives the problems that do not belong to one ImageRecord.
    """

    format_name: ClassVar[str]
    box_layout: ClassVar[BoxLayout | None] = None

    def __init__(self, index: FileIndex) -> None:
        self.index = index
        self.split_locations: dict[str, str] = {}
        self.optional_splits: set[str] = set()
        self.class_names: dict[str, None] = {}  # an ordered set
        self.category_ids: dict[str, CocoId] = {}
        self.is_voc2007 = False
        self.problems = ProblemLog()

    @classmethod
    @abstractmethod
    def detect_format(cls, index: FileIndex) -> Confidence:
        """Return how strongly the indexed directory looks like this format."""

    @classmethod
    @abstractmethod
    def open_directory(cls, index: FileIndex) -> Self:
        """Return a reader of the indexed directory."""

    @classmethod
    @abstractmethod
    def open_file(cls, path: str, index: FileIndex, strict: bool) -> Self | None:
        """Return a reader if `path` is a main file of this format. If not `strict`, only its suffix has to match."""

    @abstractmethod
    def read_split(self, split: str) -> Iterator[ImageRecord]:
        """Yield the records of a split in `split_locations`. Raise an InputError if the whole split is unusable."""

    @abstractmethod
    def list_images(self, split: str) -> list[str]:
        """Return the paths of a split's images as far as they are known, without opening any or reporting problems."""

    def declare_unannotated_directories(self) -> None:
        """Declare the splits that have a directory but no annotations, so that no other split replaces them."""
        for split, directory in self.index.split_directories.items():
            if split not in self.split_locations and not (split == "trainval" and "train" in self.split_locations):
                self.split_locations[split] = directory
                if split == "test":  # test images are often published without labels
                    self.optional_splits.add(split)
