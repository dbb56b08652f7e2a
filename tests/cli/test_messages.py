import argparse
import logging

import pytest

from lookonce.cli.messages import LogHandler, format_error
from lookonce.core.errors import InputError, UsageError


@pytest.fixture
def parser():
    parser = argparse.ArgumentParser()
    parser.add_argument("data", metavar="DATA")
    parser.add_argument("--rate", dest="learning_rate")
    parser.add_argument("--model")
    parser.add_argument("--no-flip", dest="flip", action="store_false")
    return parser


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("reduce `learning_rate`", "reduce --rate"),
        ("use `model='yolov1'` or `learning_rate=0.1`", "use --model yolov1 or --rate 0.1"),
        ("pass `flip=False`", "pass --no-flip"),
        ("`data` is empty", "DATA is empty"),
        ("set `names` in the model file", "set `names` in the model file"),
    ],
)
def test_format_error_replaces_parameters_with_flags(parser, message, expected):
    assert format_error(UsageError(message), parser) == expected


def test_format_error_keeps_file_name(parser):
    assert format_error(InputError("`model`.jpg", "use `model`"), parser) == "`model`.jpg: use --model"


def test_log_handler_replaces_parameters_and_escapes(parser):
    record = logging.makeLogRecord({"levelno": logging.WARNING, "msg": "%s: set `model`", "args": ("\x1b",)})
    assert LogHandler(parser).format(record) == "warning: \\x1b: set --model"
