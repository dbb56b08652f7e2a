"""Generates the benchmarks' inputs from a VOC dataset and a video clip, and caches them in the work directory."""

import argparse
import shutil
import subprocess
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from lookonce import load_dataset
from lookonce.datasets.conversion import convert_dataset
from lookonce.datasets.dataset import Dataset, Sample
from lookonce.media.images import read_image

MOSAIC_CELL_SIZE = (500, 375)  # width, height
PHOTO_COUNT = 120
LARGE_PHOTO_COUNT = 16
SHORT_CLIP_FRAME_COUNT = 32
CLIP_FRAME_COUNTS = {432: 120, 1080: 96, 2160: 40}  # by height; multiples of the peer's batch size


def build_parser(description: str | None) -> argparse.ArgumentParser:
    """Return a parser with the options that `BenchmarkInputs.from_args` reads."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--voc", type=Path, required=True, help="PASCAL VOC, or a part of it, with trainval and test")
    parser.add_argument("--clip", type=Path, required=True, help="any video of 300 frames or more")
    parser.add_argument("--work", type=Path, default=Path("runs/benchmarks"), help="the cache of generated inputs")
    return parser


@dataclass
class BenchmarkInputs:
    """Each prepare_* method generates its input unless it is cached, and returns its path."""

    voc_directory: Path
    clip_path: Path
    work_directory: Path

    @staticmethod
    def from_args(args: argparse.Namespace) -> BenchmarkInputs:
        args.work.mkdir(parents=True, exist_ok=True)
        return BenchmarkInputs(args.voc.resolve(), args.clip.resolve(), args.work.resolve())

    @cached_property
    def dataset(self) -> Dataset:
        return load_dataset(self.voc_directory)

    def prepare_photos(self) -> Path:
        """A directory of up to PHOTO_COUNT test images."""
        if not (directory := self.work_directory / "photos").exists():
            directory.mkdir()
            for sample in self.dataset.splits["test"][:PHOTO_COUNT]:
                shutil.copy(sample.path, directory)
        return directory

    def build_mosaic(self, index: int, grid_size: int) -> tuple[np.ndarray, list[Sample]]:
        """Tile grid_size x grid_size test images. Return the RGB pixels (H, W, 3) and the samples, row by row."""
        test_samples = self.dataset.splits["test"]
        cell_count = grid_size * grid_size
        samples = [test_samples[(index * cell_count + offset) % len(test_samples)] for offset in range(cell_count)]
        cells = [cv2.resize(read_image(sample.path).pixels, MOSAIC_CELL_SIZE) for sample in samples]
        rows = [np.hstack(cells[start : start + grid_size]) for start in range(0, cell_count, grid_size)]
        return np.vstack(rows), samples

    def prepare_large_photos(self, megapixels: int) -> Path:
        """A directory of 4:3 JPEGs. They are mosaics, so that they have detail at full resolution."""
        if not (directory := self.work_directory / f"{megapixels}-megapixels").exists():
            directory.mkdir()
            width = round((megapixels * 1e6 * 4 / 3) ** 0.5)
            for index in range(LARGE_PHOTO_COUNT):
                pixels = cv2.resize(self.build_mosaic(index, 8)[0], (width, width * 3 // 4))
                cv2.imwrite(str(directory / f"{index}.jpg"), pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 90])
        return directory

    def prepare_clip(self, height: int) -> Path:
        """The clip at a height in CLIP_FRAME_COUNTS, with noise, at a camera's bit rate: 8 Mbit/s for 1080p."""
        if not (path := self.work_directory / f"{height}p.mp4").exists():
            filters = f"setpts=N/30/TB,scale={height * 16 // 9}:{height},noise=alls=4:allf=t"
            bit_rate = round(8e6 * (height / 1080) ** 2)
            encoder_options = ["-r", "30", "-preset", "veryfast", "-an"]
            encoder_options += ["-b:v", bit_rate, "-maxrate", bit_rate, "-bufsize", bit_rate // 4]
            run_ffmpeg(
                "-i", self.clip_path, "-vf", filters, *encoder_options, "-frames:v", CLIP_FRAME_COUNTS[height], path
            )
        return path

    def prepare_short_clip(self) -> Path:
        """The first SHORT_CLIP_FRAME_COUNT frames at 432p, for warm-ups."""
        if not (path := self.work_directory / "short.mp4").exists():
            run_ffmpeg("-i", self.prepare_clip(432), "-frames:v", SHORT_CLIP_FRAME_COUNT, path)
        return path

    def prepare_yolo_dataset(self) -> Path:
        """The data.yaml of a YOLO dataset with up to 320 training and 8 validation images."""
        if not (directory := self.work_directory / "yolo").exists():
            samples = self.dataset.splits["trainval"]
            subset = replace(self.dataset, splits={"train": samples[:320], "val": samples[:8]})
            convert_dataset(subset, "yolo", directory)
        return directory / "data.yaml"

    def prepare_large_dataset(self, image_count: int) -> Path:
        """A YOLO dataset of `image_count` images, which are hard links to those of `prepare_yolo_dataset`."""
        if not (directory := self.work_directory / f"yolo-{image_count}").exists():
            source_directory = self.prepare_yolo_dataset().parent
            shutil.copytree(source_directory, directory, ignore=shutil.ignore_patterns("train", "*.cache"))
            stems = sorted(path.stem for path in (source_directory / "images/train").iterdir())
            for subdirectory, suffix in (("images/train", ".jpg"), ("labels/train", ".txt")):
                (directory / subdirectory).mkdir()
                for index in range(image_count):
                    target = source_directory / subdirectory / (stems[index % len(stems)] + suffix)
                    (directory / subdirectory / f"{index}{suffix}").hardlink_to(target)
        return directory


def run_ffmpeg(*arguments: object) -> None:
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], check=True)
