"""lookonce data check, and lookonce data convert"""

import argparse
import logging

from lookonce.cli import common

_DATA = "a dataset's folder or main file: VOC, YOLO, COCO or CSV"

log = logging.getLogger(__name__)


def register(commands: common.Commands) -> None:
    actions = commands.add_parser("data", help="check or convert a dataset").add_subparsers(
        metavar="ACTION", required=True
    )
    parser = common.add_command(
        actions, "check", run_check, "count a dataset's images and boxes, and list its problems"
    )
    parser.add_argument("data", metavar="DATA", help=_DATA)
    common.add_result_options(parser)

    parser = common.add_command(actions, "convert", run_convert, "copy a dataset into another format")
    parser.add_argument("data", metavar="DATA", help=_DATA)
    parser.add_argument("--to", required=True, choices=("voc", "yolo", "coco"))
    parser.add_argument("--out", required=True, metavar="DIR", help="a new folder")


def run_check(args: argparse.Namespace) -> int:
    from lookonce.datasets.check import check
    from lookonce.datasets.loading import load_dataset

    common.refuse_to_overwrite([args.json, args.report], [args.data])
    dataset = load_dataset(args.data)
    result = check(dataset)
    if args.json:
        common.write_json(result.to_dict(), args.json)
    if args.json != "-":
        common.say(f"{result.format} format, {len(result.classes)} classes")
        common.print_table(result.table())
    if args.report:
        from lookonce.reports.dataset import write_dataset_report

        write_dataset_report(args.report, dataset, result)
    return common.report_problems(result.problems)


def run_convert(args: argparse.Namespace) -> int:
    from lookonce.datasets.convert import convert
    from lookonce.datasets.loading import load_dataset

    dataset = load_dataset(args.data)
    for what, count in convert(dataset, args.to, args.out).items():
        log.warning("%s cannot hold %s: %d", args.to, what, count)
    common.say(f"{args.out}: {len(dataset.samples())} images as {args.to}, in {', '.join(dataset.splits)}")
    return common.report_problems(dataset.problems)
