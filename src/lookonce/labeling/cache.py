"""Stores each image's candidates as they are computed, so that a repeated run continues where the last one ended."""

import hashlib
import logging
import sqlite3
import threading
from collections.abc import Sequence

import numpy as np
from platformdirs import user_cache_path

from lookonce.core.detections import Detections
from lookonce.core.errors import format_error_message

CACHE_FILE_NAME = "label-candidates-1.sqlite"  # increment the number when the candidates of an image change

log = logging.getLogger(__name__)


class CandidateCache:
    """A thread-safe SQLite table in the user's cache directory. After an error, it warns once and stores nothing.

    Args:
        model_digest: Identifies the model and its prompts.
        class_names: The names of the returned Detections.
    """

    def __init__(self, model_digest: bytes, class_names: Sequence[str]) -> None:
        self._model_digest = model_digest
        self._class_names = class_names
        self._path = user_cache_path("lookonce") / CACHE_FILE_NAME
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._is_disabled = False

    def compute_key(self, image_data: bytes) -> bytes:
        """Return the key of an image file's content."""
        return self._model_digest + hashlib.sha256(image_data).digest()

    def read_candidates(self, key: bytes) -> Detections | None:
        """Return the stored candidates, or None."""
        if not (rows := self._execute("SELECT value FROM candidates WHERE key = ?", key)):
            return None
        table = np.frombuffer(rows[0][0], np.float32).reshape(-1, 6)
        return Detections(table[:, :4], table[:, 4], table[:, 5].astype(int), self._class_names)

    def write_candidates(self, key: bytes, candidates: Detections) -> None:
        """Store and commit `candidates`."""
        table = np.column_stack([candidates.boxes, candidates.scores, candidates.class_ids]).astype(np.float32)
        self._execute("REPLACE INTO candidates VALUES (?, ?)", key, table.tobytes())

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def _execute(self, statement: str, *parameters: bytes) -> list[tuple[bytes]]:
        with self._lock:
            if self._is_disabled:
                return []
            try:
                if self._connection is None:
                    self._path.parent.mkdir(parents=True, exist_ok=True)
                    self._connection = sqlite3.connect(self._path, timeout=30, check_same_thread=False, autocommit=True)
                    self._connection.execute("CREATE TABLE IF NOT EXISTS candidates (key BLOB PRIMARY KEY, value BLOB)")
                return self._connection.execute(statement, parameters).fetchall()
            except (OSError, sqlite3.Error) as error:
                log.warning("%s: %s; an interrupted run will start over", self._path, format_error_message(error))
                self._is_disabled = True
                return []
