"""Scores --tile on mosaics of 4 x 4 images, beside supervision's slicer on the same model. Needs supervision."""

import time

import numpy as np
import supervision
from inputs import MOSAIC_CELL_SIZE, BenchmarkInputs, build_parser
from measurement import print_table_header, print_table_row

from lookonce import Detections, Detector
from lookonce.core.class_names import match_class_names
from lookonce.datasets.dataset import Sample
from lookonce.evaluation.scoring import convert_to_predictions, score_predictions
from lookonce.inference.tiling import MIN_TILE_OVERLAP
from lookonce.metrics.tables import Predictions

GRID_SIZE = 4
MOSAIC_COUNT = 30
TILE_SIZE = 640
SCORE = 0.01


def merge_samples(pixels: np.ndarray, samples: list[Sample]) -> Sample:
    """Return the ground truth of a mosaic, from the samples in its cells."""
    object_tables = [sample.objects.copy() for sample in samples]
    for index, (sample, objects) in enumerate(zip(samples, object_tables, strict=True)):
        scale = np.divide(MOSAIC_CELL_SIZE, (sample.width, sample.height))
        offset = np.multiply((index % GRID_SIZE, index // GRID_SIZE), MOSAIC_CELL_SIZE)
        objects["box"] = objects["box"] * np.tile(scale, 2) + np.tile(offset, 2)
    return Sample("mosaic", pixels.shape[1], pixels.shape[0], np.concatenate(object_tables))


def main() -> None:
    inputs = BenchmarkInputs.from_args(build_parser(__doc__).parse_args())
    class_names = inputs.dataset.classes
    detector = Detector(score=SCORE, classes=class_names)
    class_map = np.array(match_class_names(detector.classes, class_names))
    mosaics = [inputs.build_mosaic(index, GRID_SIZE) for index in range(MOSAIC_COUNT)]
    samples = [merge_samples(*mosaic) for mosaic in mosaics]

    def detect_slice(pixels: np.ndarray) -> supervision.Detections:
        result = detector.detect(pixels, detector.postprocessor, detector.stream_count)
        return supervision.Detections(result.boxes, confidence=result.scores, class_id=result.class_ids)

    overlap = int(MIN_TILE_OVERLAP * TILE_SIZE)
    slicer = supervision.InferenceSlicer(
        detect_slice, TILE_SIZE, overlap_wh=overlap, thread_workers=detector.stream_count
    )

    def detect_with_slicer(pixels: np.ndarray) -> Detections:
        detections = slicer(pixels)
        return Detections(detections.xyxy, detections.confidence, detections.class_id, detector.classes)

    methods = {
        "The whole mosaic": detector,
        f"--tile {TILE_SIZE}": Detector(score=SCORE, classes=class_names, tile=TILE_SIZE),
        "supervision's slicer": detect_with_slicer,
    }
    print_table_header("Method", "mAP", "ms per mosaic")
    for name, detect in methods.items():
        detect(mosaics[0][0])
        start_time = time.perf_counter()
        results = [detect(pixels) for pixels, _ in mosaics]
        milliseconds = 1000 * (time.perf_counter() - start_time) / MOSAIC_COUNT
        parts = [convert_to_predictions(result, index, class_map) for index, result in enumerate(results)]
        evaluation = score_predictions(Predictions.concatenate(parts), samples, class_names, "voc07")
        print_table_row(name, 100 * evaluation.map, milliseconds)


if __name__ == "__main__":
    main()
