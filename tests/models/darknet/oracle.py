"""Debian's build of Darknet, as an independent reference for YOLOv1.

`python tests/models/darknet/oracle.py yolov1` compares and times the full network, which is too large for CI.
"""

import ctypes
import struct
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from lookonce import Detector
from lookonce.core.boxes import convert_xyxy_to_cxcywh
from lookonce.exporting.darknet import import_darknet
from lookonce.inference.benchmark import measure_network_latency
from lookonce.models.darknet.config import parse_config

LIBRARY_PATH = Path("/usr/lib/darknet/libdarknet.so")
CONFIG_DIRECTORY = Path("/usr/share/darknet/cfg")
FloatPointer = ctypes.POINTER(ctypes.c_float)


class DarknetDetection(ctypes.Structure):
    _fields_ = [
        ("box", ctypes.c_float * 4),
        ("classes", ctypes.c_int),
        ("scores", FloatPointer),
        ("mask", FloatPointer),
        ("objectness", ctypes.c_float),
        ("sort_class", ctypes.c_int),
    ]


def write_random_weights(config_path, weights_path, version=(0, 2)):
    """The weights preserve the activations' scale. Some variances are tiny, which exposes a wrong epsilon."""
    rng = np.random.default_rng(0)
    with open(weights_path, "wb") as file:
        file.write(struct.pack("<3i", *version, 0) + bytes(8 if version == (0, 2) else 4))
        for layer in parse_config(config_path.read_text(), config_path).layers:
            if not layer.parameter_count:
                continue
            filter_count = layer.output_shape[0]
            biases = rng.normal(0.1, 0.1, np.prod(layer.output_shape) if layer.kind == "local" else filter_count)
            variance = np.where(rng.random(filter_count) < 0.1, 1e-5, rng.uniform(0.5, 2, filter_count))
            norm = [np.sqrt(variance), rng.normal(0, 0.1, filter_count), variance] * layer.has_batch_norm
            weight_count = layer.parameter_count - len(biases) - len(norm) * filter_count
            deviation = np.float32(1.2 * (len(biases) / weight_count) ** 0.5)
            weights = rng.standard_normal(weight_count, np.float32) * deviation
            for array in [biases, weights, *norm] if layer.kind == "connected" else [biases, *norm, weights]:
                array.astype("<f4").tofile(file)
    return weights_path


def run_darknet(config_path, weights_path, pixels, output_count, box_count, class_count):
    """Return Darknet's raw output, boxes as (cx, cy, w, h) fractions, scores, and milliseconds per forward pass."""
    darknet = ctypes.CDLL(str(LIBRARY_PATH))
    darknet.load_network.restype = ctypes.c_void_p
    darknet.network_predict.restype = FloatPointer
    darknet.get_network_boxes.restype = ctypes.POINTER(DarknetDetection)
    network = ctypes.c_void_p(darknet.load_network(bytes(config_path), bytes(weights_path), 0))
    darknet.set_batch_network(network, 1)
    planes = np.ascontiguousarray(pixels.transpose(2, 0, 1) / 255, np.float32)
    durations = []
    for _ in range(2):
        start_time = time.perf_counter()
        output_pointer = darknet.network_predict(network, planes.ctypes.data_as(FloatPointer))
        durations.append(1000 * (time.perf_counter() - start_time))
    threshold = ctypes.c_float(-1e9)
    detections = darknet.get_network_boxes(network, 1, 1, threshold, threshold, None, 1, ctypes.byref(ctypes.c_int()))
    boxes = [detection.box[:] for detection in detections[:box_count]]
    scores = [detection.scores[:class_count] for detection in detections[:box_count]]
    return np.ctypeslib.as_array(output_pointer, (output_count,)), boxes, scores, min(durations)


def compare_with_darknet(config_path, weights_path, output_directory):
    """Return the maximum differences of the raw output, the boxes and the scores, and Darknet's milliseconds."""
    metadata = import_darknet(config_path, weights_path, output_directory)
    size = metadata.size
    pixels = np.random.default_rng(1).integers(0, 256, (1, size, size, 3), np.uint8)
    forward = Detector(output_directory).runtime.compile((size, size), 1, ("boxes", "scores", "grid"))
    boxes, scores, grid = (array[0] for array in forward(pixels))
    *expected_arrays, milliseconds = run_darknet(config_path, weights_path, pixels[0], grid.size, *scores.shape)
    assert expected_arrays[0].std() > 0.05  # a nearly constant output would match anything

    slots, class_scores = np.split(grid, [5 * metadata.options.B], -1)
    slots = slots.reshape(-1, 5)
    output = np.concatenate([class_scores.ravel(), slots[:, 4], slots[:, :4].ravel()])  # in Darknet's order
    actual_arrays = [output, convert_xyxy_to_cxcywh(boxes) / size, scores]
    pairs = zip(actual_arrays, expected_arrays, strict=True)
    return [float(np.abs(actual - expected).max()) for actual, expected in pairs], milliseconds


if __name__ == "__main__":
    config_path = CONFIG_DIRECTORY / f"{sys.argv[1]}.cfg"
    with tempfile.TemporaryDirectory() as directory:
        weights_path = write_random_weights(config_path, Path(directory, "random.weights"))
        differences, darknet_milliseconds = compare_with_darknet(config_path, weights_path, Path(directory, "model"))
        milliseconds = measure_network_latency(Detector(Path(directory, "model")))
    print("maximum differences: output {:.1e}, boxes {:.1e}, scores {:.1e}".format(*differences))
    speedup = darknet_milliseconds / milliseconds
    print(f"Darknet {darknet_milliseconds:.0f} ms, lookonce {milliseconds:.1f} ms: {speedup:.1f}x")
    sys.exit(max(differences) > 1e-3)
