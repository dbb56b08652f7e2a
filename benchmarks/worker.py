"""Calls the functions of a jobs script in a long-lived process, so that imports and models load only once.

Standard library only, because the peer's environment imports it too.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from measurement import BENCHMARKS_DIRECTORY


class Worker:
    """A process that runs `script` under the interpreter `python`. Its own output goes to the file `log_path`."""

    def __init__(self, python: str | Path, script: str, log_path: Path) -> None:
        self._log_path = log_path
        read_descriptor, write_descriptor = os.pipe()
        with open(log_path, "w") as log:
            self._process = subprocess.Popen(
                [python, BENCHMARKS_DIRECTORY / script, str(write_descriptor)],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                text=True,
                cwd=log_path.parent,
                pass_fds=[write_descriptor],
            )
        os.close(write_descriptor)
        self._responses = os.fdopen(read_descriptor)

    def run_job(self, function_name: str, /, **arguments: object) -> Any:
        """Return the result of the script's function. Exit with the end of the log if it fails."""
        print(json.dumps([function_name, arguments], default=str), file=self._process.stdin, flush=True)
        if not (response := self._responses.readline()):
            sys.exit(f"{function_name}({arguments}) failed:\n{self._log_path.read_text()[-3000:]}")
        return json.loads(response)

    def close(self) -> None:
        self._process.communicate()
        self._responses.close()


def serve_jobs(functions: dict[str, Any]) -> None:
    """Answer the calls of a Worker, until it closes."""
    responses = os.fdopen(int(sys.argv[1]), "w")
    for line in sys.stdin:
        function_name, arguments = json.loads(line)
        print(json.dumps(functions[function_name](**arguments)), file=responses, flush=True)
