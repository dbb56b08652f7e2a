"""The base class of the sinks that save images into a directory."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from lookonce.core.concurrency import BoundedExecutor, get_cpu_count
from lookonce.core.errors import InputError
from lookonce.core.files import wrap_write_errors
from lookonce.media.encoding import add_result_comment, encode_image
from lookonce.sinks.base import Sink, SinkContext


class ImageFileSink(Sink):
    """Renders and encodes on a thread pool. A file that cannot be written is reported to `on_error`."""

    writes_directory = True

    def __init__(self, context: SinkContext) -> None:
        super().__init__(context)
        self._executor = BoundedExecutor(get_cpu_count(), get_cpu_count())
        self._errors: list[InputError] = []

    def close(self) -> None:
        self._executor.close()
        self._report_errors()

    def submit_images(self, paths: list[Path], render: Callable[[], list[np.ndarray]]) -> None:
        """Write the RGB arrays that `render` returns to the reserved, empty files `paths`."""
        self._executor.submit(self._write_images, paths, render)
        self._report_errors()

    def _write_images(self, paths: list[Path], render: Callable[[], list[np.ndarray]]) -> None:
        written_count = 0
        try:
            for path, pixels in zip(paths, render(), strict=True):
                with wrap_write_errors(path), open(path, "ab") as file:
                    file.write(add_result_comment(encode_image(pixels, path.suffix)))
                written_count += 1
        except InputError as error:
            self._errors.append(error)
        finally:
            for path in paths[written_count:]:
                path.unlink(missing_ok=True)

    def _report_errors(self) -> None:
        while self._errors:
            self.on_error(self._errors.pop(0))
