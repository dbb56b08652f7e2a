"""Measures the mAP at square and wide input sizes, on the images of a split that are about as wide as 16:9 video."""

import argparse
from dataclasses import replace

from measurement import print_table_header, print_table_row

from lookonce import Detector, evaluate, load_dataset
from lookonce.core.model_registry import DEFAULT_MODEL

MIN_ASPECT_RATIO = 1.6
MAX_ASPECT_RATIO = 2.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--split", default="test")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--sizes", nargs="+", default=["352", "320", "320x192", "448x256"], metavar="N|WxH")
    args = parser.parse_args()
    dataset = load_dataset(args.data)
    samples = [
        sample
        for sample in dataset.splits[args.split]
        if MIN_ASPECT_RATIO <= sample.width / sample.height <= MAX_ASPECT_RATIO
    ]
    dataset = replace(dataset, splits={args.split: samples})
    print_table_header("Input", "Thousands of pixels", f"mAP on {len(samples)} images")
    for size in args.sizes:
        detector = Detector(args.model, size=size)
        width, height = detector.input_size
        mean_ap = evaluate(dataset, detector, split=args.split).map
        print_table_row(f"{width}x{height}", round(width * height / 1000), 100 * mean_ap)


if __name__ == "__main__":
    main()
