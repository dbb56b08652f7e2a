import io
import logging
import sys

from lookonce.core import progress


def test_progress_is_logged_only_on_request(caplog, monkeypatch):
    monkeypatch.setattr(progress, "LOG_INTERVAL_SECONDS", 0)
    with caplog.at_level(logging.INFO, "lookonce"):
        assert list(progress.show_progress("ab", 2)) == ["a", "b"]
        assert list(progress.show_progress("ab", 2, log_progress=True)) == ["a", "b"]
    assert caplog.messages == ["image 1 of 2", "image 2 of 2"]


def test_cleared_bar_leaves_the_cursor_on_a_blank_line(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    bar = progress.show_progress("ab", 2)
    bar.refresh()
    progress.clear_progress()
    *_, drawn_text, blank_text, remainder = terminal.getvalue().split("\r")
    bar.close()
    assert "0/2" in drawn_text and (blank_text, remainder) == (" " * len(drawn_text), "")
