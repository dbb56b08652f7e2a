"""The commands `export` and `import-darknet`."""

import argparse
from typing import TYPE_CHECKING

from lookonce.cli import common
from lookonce.core.errors import require_extra

if TYPE_CHECKING:
    from lookonce.exporting.comparison import ExportMetrics


def register_commands(subparsers: common.Subparsers) -> None:
    parser = common.add_command(subparsers, "export", run_export, "write a model as one ONNX file")
    add_argument = parser.add_argument
    add_argument("model", metavar="MODEL", help="a bundled name, a safetensors file or a training run's directory")
    add_argument("--out", required=True, metavar="FILE", help="the .onnx file to write")
    add_argument("--size", type=int, metavar="N", help="the input side in pixels (default: the model's own)")
    add_argument("--dynamic", action="store_true", help="accept other input sizes too, including rectangular ones")
    add_argument("--int8", action="store_true", help="quantize to 8 bits and measure the change; needs --data")
    add_argument("--data", metavar="DATA", help="calibrate on its training images; measure on its validation images")
    add_argument("--nms", action="store_true", help="add NMS to the graph, with the thresholds --score and --iou")
    common.add_threshold_options(parser)

    parser = common.add_command(subparsers, "import-darknet", run_import, "convert a Darknet YOLOv1 model")
    parser.add_argument("config", metavar="CFG")
    parser.add_argument("weights", metavar="WEIGHTS")
    parser.add_argument("--out", required=True, metavar="DIR", help="a new directory, to pass to --model afterwards")
    parser.add_argument("--names", metavar="FILE", help="the class names, one per line (default: the class ids)")


def run_export(args: argparse.Namespace) -> int:
    require_extra("train", "export")
    from lookonce.exporting.api import export

    options = common.get_given_options(args, "size", "dynamic", "int8", "data", "nms", "score", "iou")
    result = export(args.model, args.out, **options)
    common.print_line(f"{args.out}: {result.path.stat().st_size / 1e6:.1f} MB, checked against torch")
    if result.float_metrics and result.int8_metrics:
        _print_comparison(result.float_metrics, result.int8_metrics)
    return common.EXIT_SUCCESS


def _print_comparison(float_metrics: ExportMetrics, int8_metrics: ExportMetrics) -> None:
    rows = [(f"on {float_metrics.image_count} images", "mAP50", "mAP50-95", "ms")]
    for metrics in (float_metrics, int8_metrics):
        rows.append(
            (metrics.precision, f"{100 * metrics.map50:.2f}", f"{100 * metrics.map:.2f}", f"{metrics.milliseconds:.2f}")
        )
    map50_change = 100 * (int8_metrics.map50 - float_metrics.map50)
    map_change = 100 * (int8_metrics.map - float_metrics.map)
    speedup = float_metrics.milliseconds / int8_metrics.milliseconds
    rows.append(("change", f"{map50_change:+.2f}", f"{map_change:+.2f}", f"{speedup:.2f}x as fast"))
    common.print_table(rows)


def run_import(args: argparse.Namespace) -> int:
    require_extra("train", "importing from Darknet")
    from lookonce.datasets.formats.yolo_names import read_class_names
    from lookonce.exporting.darknet import import_darknet

    class_names = read_class_names(args.names) if args.names else None
    metadata = import_darknet(args.config, args.weights, args.out, class_names)
    grid = f"S={metadata.options.S}, B={metadata.options.B}, C={len(metadata.classes)}"
    common.print_line(f"{args.out}: {metadata.size} pixels, {grid}. Next: lookonce detect IMAGE --model {args.out}")
    return common.EXIT_SUCCESS
