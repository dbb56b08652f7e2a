import os
import subprocess
import sys

import pytest

import lookonce
from lookonce.cli.main import build_parser
from tests.helpers import CAT_PATH, CLI_COMMAND

[COMMAND_NAMES] = [list(action.choices) for action in build_parser()._actions if action.choices]
DETECT_COMMAND = [*CLI_COMMAND, "detect", CAT_PATH, "--model", "dense-n"]
BUFFERED_ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}


@pytest.mark.parametrize("name", COMMAND_NAMES)
def test_command_has_help(run_cli, name):
    result = run_cli(name, "--help")
    assert result.exit_code == 0
    assert f"lookonce {name}" in result.stdout


@pytest.mark.parametrize("name", lookonce.__all__)
def test_public_name_resolves(name):
    assert getattr(lookonce, name).__name__ == name


def test_parser_imports_no_heavy_module():
    script = "import sys, lookonce.cli.main; lookonce.cli.main.build_parser(); print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not modules & {"numpy", "torch", "cv2", "PIL", "jinja2", "transformers"}


def test_buffered_output_is_flushed_before_exit():
    assert "chelsea.png: cat" in subprocess.check_output(DETECT_COMMAND, text=True, env=BUFFERED_ENVIRONMENT)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_failed_write_to_stdout_is_an_error():
    with open("/dev/full", "w") as stdout:
        process = subprocess.run(DETECT_COMMAND, stdout=stdout, stderr=subprocess.PIPE, env=BUFFERED_ENVIRONMENT)
    assert process.returncode == 1
    assert process.stderr.count(b"No space left") == 1


def test_missing_extra_is_named_on_import():
    script = """
import pydoc, sys
sys.modules.update(torch=None, fastapi=None)
from lookonce import *
pydoc.render_doc("lookonce")
for statement in ("from lookonce import train", "import lookonce.server.app"):
    try:
        exec(statement)
    except LookonceError as error:
        print(error)
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "lookonce[train]" in output and "lookonce[serve]" in output
