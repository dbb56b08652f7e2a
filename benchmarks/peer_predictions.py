"""Writes the predictions of a trained Ultralytics export, for `lookonce eval DATA --predictions FILE`.

OpenVINO reads the export: TFLite or its own IR, with or without NMS in the graph. The preprocessing and thresholds
are those of Ultralytics' validation.
"""

import argparse
import json
from pathlib import Path

import cv2
import numpy as np

import lookonce  # disables OpenVINO's telemetry, before it is imported
from lookonce.core.boxes import convert_cxcywh_to_xyxy
from lookonce.core.concurrency import get_cpu_count, map_in_threads
from lookonce.core.files import write_file
from lookonce.inference.postprocessing import PostProcessor
from lookonce.media.images import read_image

PADDING_VALUE = 114
NMS_IOU = 0.7
MAX_DETECTIONS = 300
END_TO_END_COLUMN_COUNT = 6  # x0, y0, x1, y1, score, class id


class PeerDetector:
    """A trained export with a square float input, and its class names by index. It is thread-safe."""

    def __init__(self, path: Path, class_names: list[str]) -> None:
        import openvino

        # With several streams, OpenVINO 2026.5 intermittently miscompiles the TFLite export of YOLO26n.
        options = {"INFERENCE_PRECISION_HINT": "f32", "NUM_STREAMS": "1"}
        self._model = openvino.Core().compile_model(path, "CPU", options)
        _, *dimensions = self._model.input().shape
        self._is_channels_first = dimensions[0] == 3
        self._has_normalized_boxes = path.suffix == ".tflite"
        self._postprocessor = PostProcessor(class_names, iou=NMS_IOU).configure_for_evaluation()
        self.size = dimensions[1]

    def predict_file(self, path: str) -> dict:
        """Return the record of one image, as in `lookonce detect --json`."""
        pixels = read_image(path).pixels
        image_size = np.array(pixels.shape[1::-1])
        scaled_size = (image_size * self.size / image_size.max()).round().astype(int)
        left, top = (self.size - scaled_size) // 2
        canvas = np.full((1, self.size, self.size, 3), PADDING_VALUE, np.float32)
        canvas[0, top : top + scaled_size[1], left : left + scaled_size[0]] = cv2.resize(pixels, scaled_size)
        network_input = (canvas.transpose(0, 3, 1, 2) if self._is_channels_first else canvas) / 255
        boxes, scores, class_ids = self._decode_output(self._model.create_infer_request().infer(network_input)[0][0])
        boxes = ((boxes.reshape(-1, 2, 2) - (left, top)) * image_size / scaled_size).clip(0, image_size).reshape(-1, 4)
        detections = [
            {"box": box, "score": score, "label": self._postprocessor.class_names[class_id]}
            for box, score, class_id in zip(boxes.round(2).tolist(), scores.tolist(), class_ids, strict=True)
            if score > self._postprocessor.score
        ]
        return {"source": path, "detections": detections}

    def _decode_output(self, output: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return boxes (N, 4) in pixels of the input, scores (N,) and class ids (N,), from (N, 6) or (4 + C, K)."""
        box_scale = self.size if self._has_normalized_boxes else 1
        if output.shape[1] == END_TO_END_COLUMN_COUNT:
            return output[:, :4] * box_scale, output[:, 4], output[:, 5].round().astype(int)
        boxes = convert_cxcywh_to_xyxy(output[:4].T * box_scale)
        detections = self._postprocessor.select_detections(boxes, output[4:].T, self.size, self.size, self.size)
        detections = detections[:MAX_DETECTIONS]
        return detections.boxes, detections.scores, detections.class_ids


def write_predictions(model: Path, class_names: list[str], data: Path, split: str, out: Path) -> None:
    """Write one JSON line for each image of a split."""
    paths = [sample.path for sample in lookonce.load_dataset(data).splits[split]]
    records = map_in_threads(PeerDetector(model, class_names).predict_file, paths, get_cpu_count())
    write_file(out, "".join(json.dumps(record) + "\n" for record in records))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a .tflite or an OpenVINO .xml file")
    parser.add_argument("data", type=Path)
    parser.add_argument("--names", type=Path, required=True, help="the model's class names, one per line")
    parser.add_argument("--split", default="val")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.jsonl")
    args = parser.parse_args()
    write_predictions(args.model, args.names.read_text(encoding="utf-8").splitlines(), args.data, args.split, args.out)


if __name__ == "__main__":
    main()
