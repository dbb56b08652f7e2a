"""`lookonce explain`"""

import argparse

from lookonce.cli import common


def register_commands(subparsers: common.Subparsers) -> None:
    """Add `explain`."""
    parser = common.add_command(
        subparsers, "explain", run_explain, "write a page that shows YOLOv1's stages on an image"
    )
    add_argument = parser.add_argument
    add_argument("image", metavar="IMAGE", help="an image file")
    add_argument("--out", required=True, metavar="FILE.html", help="the page to write")
    add_argument("--model", metavar="M", help="a YOLOv1 model (default yolov1-lite)")
    add_argument("--data", metavar="DATA", help="a dataset that annotates the image; adds the target and the loss")


def run_explain(args: argparse.Namespace) -> int:
    """Run `explain`, and return its exit code."""
    from lookonce.reports.explainer import write_explainer

    write_explainer(args.out, args.image, **common.get_given_options(args, "model", "data"))
    common.print_line(f"{args.out}: open it in a browser")
    return common.EXIT_SUCCESS
