import json
import os
import signal
from dataclasses import dataclass

import pytest
from platformdirs import user_cache_path

from tests.helpers import require_program

CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    "--use-fake-device-for-media-stream",
    "--use-fake-ui-for-media-stream",
]

# OpenMP's threads busy-wait, which is very slow when parallel test processes share the cores.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"


@dataclass
class CommandResult:
    exit_code: int
    stdout: str
    stderr: str

    @property
    def records(self):
        """Standard output, parsed as JSON lines."""
        return [json.loads(line) for line in self.stdout.splitlines()]


@pytest.fixture(scope="session", autouse=True)
def isolate_cache_directory(tmp_path_factory):
    """Keep compiled models out of the user's cache. Models from Hugging Face stay cached between runs."""
    os.environ.setdefault("HF_HOME", str(user_cache_path("huggingface")))
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def restore_sigint_handler():
    """A background job starts with SIGINT ignored, which child processes would inherit."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def run_cli(capsys):
    """A function that runs the CLI in this process and returns a CommandResult."""
    from lookonce.cli.main import main

    def run_command(*arguments):
        capsys.readouterr()
        try:
            exit_code = main([str(argument) for argument in arguments])
        except SystemExit as error:
            exit_code = error.code
        return CommandResult(exit_code, *capsys.readouterr())

    return run_command


@pytest.fixture(scope="session")
def detector():
    """A fixed model, so that expected outputs do not depend on the default model."""
    from lookonce import Detector

    return Detector("dense-n")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require_program("chromium"), args=CHROMIUM_FLAGS)


@pytest.fixture
def page(browser, request):
    """A browser page that fails the test on any script error or dialog.

    Set the environment variable SCREENSHOTS to a directory to save a screenshot after each test.
    """
    page = browser.new_page()
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
    yield page
    if screenshot_directory := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{screenshot_directory}/{request.node.name}.png", full_page=True)
    page.close()
    assert not errors
