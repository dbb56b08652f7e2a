"""Preview windows. They use Tk, which comes with Python, because the headless OpenCV has no GUI."""

import time
from typing import TYPE_CHECKING

from PIL import Image

from lookonce.core.errors import LookonceError, format_error_message
from lookonce.core.text import escape_control_characters
from lookonce.inference.result import Result
from lookonce.media.drawing import render_annotations
from lookonce.media.pixels import resize_image
from lookonce.sinks.base import Sink, SinkContext, StopRequested
from lookonce.sinks.sequence_state import SequenceState

if TYPE_CHECKING:
    import tkinter

MAX_SCREEN_FRACTION = 0.85


class WindowSink(Sink):
    """Shows each concurrent sequence in a window of its own. An image stays until a key is pressed."""

    def __init__(self, context: SinkContext) -> None:
        super().__init__(context)
        try:
            import tkinter
        except ImportError as error:
            raise LookonceError("`show` needs Tk, which this Python lacks; use `save` instead") from error
        try:
            self._root = tkinter.Tk()
        except tkinter.TclError as error:
            raise LookonceError(f"`show` found no display ({format_error_message(error)}); use `save`") from error
        self._root.withdraw()
        self._pressed_key = tkinter.StringVar(self._root)
        self._root.bind_all("<Key>", lambda event: self._pressed_key.set(event.keysym))
        self._labels: dict[int, tkinter.Label] = {}
        self._photos: dict[tkinter.Label, object] = {}  # Tk keeps no reference to the image that a label shows
        self._idle_label: tkinter.Label | None = None  # reused by the next sequence

    def write(self, result: Result, state: SequenceState) -> None:
        from PIL import ImageTk

        root = self._root
        pixels = render_annotations(result.picture(), result, state.build_overlay(result))
        scale = min(root.winfo_screenwidth() / result.width, root.winfo_screenheight() / result.height)
        scale = min(1, MAX_SCREEN_FRACTION * scale)
        pixels = resize_image(pixels, (max(1, int(result.width * scale)), max(1, int(result.height * scale))))
        label = self._get_label(result.sequence)
        photo = ImageTk.PhotoImage(Image.fromarray(pixels), master=root)
        label.configure(image=photo)
        self._photos[label] = photo
        is_image = result.video_frame is None
        key_help = "any key: next, q: quit" if is_image else "q: quit"
        label.winfo_toplevel().title(f"{escape_control_characters(result.source)}  ({key_help})")
        root.update()
        while is_image and not self._pressed_key.get():
            time.sleep(0.02)  # Tk's own wait ignores Ctrl-C
            root.update()
        if self._pressed_key.get() in ("q", "Escape"):
            raise StopRequested
        self._pressed_key.set("")

    def end_sequence(self, state: SequenceState) -> None:
        label = self._labels.pop(state.sequence, None)
        if label and self._labels:
            self._photos.pop(label, None)
            label.winfo_toplevel().destroy()
        else:
            self._idle_label = label

    def close(self) -> None:
        self._photos.clear()
        self._root.destroy()

    def _get_label(self, sequence: int) -> tkinter.Label:
        if sequence not in self._labels:
            self._labels[sequence] = self._idle_label or self._create_label()
            self._idle_label = None
        return self._labels[sequence]

    def _create_label(self) -> tkinter.Label:
        import tkinter

        window = tkinter.Toplevel(self._root)
        window.protocol("WM_DELETE_WINDOW", lambda: self._pressed_key.set("Escape"))
        label = tkinter.Label(window, borderwidth=0)
        label.pack()
        return label
