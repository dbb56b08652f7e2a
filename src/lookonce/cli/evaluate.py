"""`lookonce eval`"""

import argparse
import logging
from typing import TYPE_CHECKING

from lookonce.cli import common
from lookonce.cli.data import DATA_HELP
from lookonce.core.model_registry import DEFAULT_MODEL
from lookonce.core.outputs import HTML_REPORT, Output, check_outputs, make_json_kind
from lookonce.core.text import format_truncated_list

if TYPE_CHECKING:
    from lookonce.evaluation.scoring import Evaluation

EVALUATION_JSON = make_json_kind("a JSON result of eval", "metric", "map", "per_class")

log = logging.getLogger(__name__)


def register_commands(subparsers: common.Subparsers) -> None:
    """Add `eval`."""
    parser = common.add_command(subparsers, "eval", run_eval, "score a model, or saved predictions, on a dataset")
    add_argument = parser.add_argument
    add_argument("data", metavar="DATA", help=DATA_HELP)
    add_argument("--predictions", metavar="FILE", help="score this file: COCO results, or the lines of detect --json")
    add_argument("--split", metavar="S", help="default: val, else test, else the only one, without training images")
    add_argument("--metric", choices=("voc07", "voc12", "coco"), help="default: the metric of the dataset's format")
    add_argument("--max-detections", type=int, metavar="N", help="COCO's limit per image and class (default 100)")
    common.add_result_options(parser)
    common.add_model_options(parser)


def run_eval(args: argparse.Namespace) -> int:
    """Run `eval`, and return its exit code."""
    from lookonce.evaluation.api import evaluate

    outputs = (Output("json", args.json, EVALUATION_JSON), Output("report", args.report, HTML_REPORT))
    check_outputs(*outputs, inputs=[args.data, args.predictions, args.model])
    model = args.model if args.predictions else common.create_detector(args)
    options = common.get_given_options(args, "predictions", "split", "metric", "max_detections")
    result = evaluate(args.data, model, **options)

    exit_code = common.print_problems(result.problems)
    _log_scope(result)
    if args.json:
        common.write_json(result.to_dict(), args.json)
    if args.json != "-":
        _print_scores(result)
    if args.report:
        from lookonce.reports.evaluation import write_evaluation_report

        write_evaluation_report(
            args.report, result, f"{args.predictions or args.model or DEFAULT_MODEL} on {args.data}"
        )
    return exit_code


def _log_scope(result: Evaluation) -> None:
    log.info("scored %d images of the split %s, by %s", len(result.samples), result.split, result.metric)
    if result.training_images_excluded:
        message = "only held-out images are scored; the model was trained on the other %d (--split %s includes them)"
        log.info(message, result.training_images_excluded, result.split)
    if result.label_model is not None:
        log.warning("%s generated these labels, so the scores are agreement with it, not accuracy", result.label_model)
    if result.not_in_model:
        log.warning("the model lacks these classes, which score 0: %s", format_truncated_list(result.not_in_model, 100))
    if result.not_in_data:
        log.warning("the data lacks these classes, which are not scored: %s", format_truncated_list(result.not_in_data))
    if result.capped:
        log.warning(
            "COCO's limit per image and class left out %d detections; `max_detections` raises it", result.capped
        )


def _print_scores(result: Evaluation) -> None:
    is_agreement = result.label_model is not None
    mean_name = f"{'agreement ' if is_agreement else ''}mAP"
    scores = [*result.per_class.items(), *(result.coco or {}).items(), (f"{mean_name} ({result.metric})", result.map)]
    if result.not_in_model:
        scores.append((f"{mean_name} of the model's classes", result.map_of_shared_classes))
    rows = [(name, f"{value:.4f}" if value >= 0 else "none") for name, value in scores]
    common.print_table([("class", "agreement" if is_agreement else "AP"), *rows])
