"""The mAP of a bundled model in each runtime and precision, and the milliseconds of its forward pass."""

import argparse
import statistics

from measurement import print_table_header, print_table_row

from lookonce import Detector, evaluate, load_dataset
from lookonce.core.model_registry import BUNDLED_MODELS, DEFAULT_MODEL, resolve_model
from lookonce.inference.benchmark import measure_network_latency

ROUND_COUNT = 3

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", help="a dataset with a test split, such as VOC2007")
parser.add_argument("--model", choices=BUNDLED_MODELS, default=DEFAULT_MODEL)
args = parser.parse_args()

forms = [("openvino", "float32"), ("onnx", "float32"), ("torch", "float32")]
if resolve_model(args.model).int8_path:
    forms = [("openvino", "int8"), ("onnx", "int8"), *forms]
dataset = load_dataset(args.data)
detectors = [Detector(args.model, runtime=runtime, precision=precision) for runtime, precision in forms]
# The rounds are interleaved, so that changes in the machine's load affect all forms alike.
rounds = [[measure_network_latency(detector) for detector in detectors] for _ in range(ROUND_COUNT)]
print_table_header("Model", "Runtime", "Precision", "mAP", "ms")
for form, detector, *latencies in zip(forms, detectors, *rounds, strict=True):
    mean_ap = evaluate(dataset, detector, split="test").map
    print_table_row(args.model, *form, f"{100 * mean_ap:.2f}", statistics.median(latencies))
