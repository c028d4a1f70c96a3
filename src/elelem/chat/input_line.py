"""The input line. It has a thread of its own, so that no work of the agent's delays a key."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import io
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TextIO, cast

from prompt_toolkit.application import Application, get_app
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.data_structures import Size
from prompt_toolkit.filters import Condition, has_completions, is_searching
from prompt_toolkit.formatted_text import ANSI
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.layout import (
    AnyContainer,
    BufferControl,
    CompletionsMenu,
    ConditionalContainer,
    Dimension,
    FormattedTextControl,
    HSplit,
    Layout,
    VerticalAlign,
    Window,
)
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.styles import Style
from prompt_toolkit.widgets import SearchToolbar

from elelem.chat.key_reader import KeyReader

if TYPE_CHECKING:
    from elelem.chat.screen import Screen

_STYLE = {
    "prompt": "ansicyan bold",
    "completion-menu": "bg:default fg:default",
    "completion-menu.completion.current": "bg:default fg:ansicyan bold noreverse",
    "completion-menu.meta.completion": "bg:default fg:default dim",
    "completion-menu.meta.completion.current": "bg:default fg:ansicyan",
    "scrollbar.background": "bg:default",
    "scrollbar.button": "bg:default",
}
_FRAME_SECONDS = 1 / 40
# Text that comes faster than anybody reads is drawn less often, which leaves the time to it.
_FLOOD_CHANGES, _FLOOD_FRAME_SECONDS = 50, 1 / 6


class InputLine:
    """Draws `above()`, the buffer and `below()` under the scrollback, and owns the keyboard.

    `ended` is called when the line has closed, which it also does if the terminal goes.
    """

    def __init__(
        self,
        screen: Screen,
        buffer: Buffer,
        keys: KeyBindings,
        *,
        above: Callable[[], list[str]],
        prompt: Callable[[], str],
        below: Callable[[], list[str]],
        ended: Callable[[], None],
    ) -> None:
        self._screen, self._streams = screen, (sys.stdout, sys.stderr)
        self._frames, self._ended = _Frames(sys.stdout), ended
        search = SearchToolbar(
            ignore_case=True,
            backward_search_prompt="  search: ",
            forward_search_prompt="  search: ",
        )
        line = Window(
            BufferControl(buffer, search_buffer_control=search.control, preview_search=True),
            wrap_lines=True,
            dont_extend_height=True,
            height=lambda: Dimension(min=1, max=max(screen.height // 2, 1)),
            get_line_prefix=lambda n, wraps: [("class:prompt", "  " if n or wraps else prompt())],
        )
        menu = CompletionsMenu(max_height=8)
        assert isinstance(menu.content, Window)
        menu.content.dont_extend_height = ~is_searching
        status = ConditionalContainer(_rows(below), ~has_completions & ~is_searching)
        rows: list[AnyContainer] = [_rows(above), line, search, menu, status]
        self.app: Application[None] = Application(
            Layout(HSplit(rows, align=VerticalAlign.TOP, window_too_small=line), line),
            style=Style.from_dict(_STYLE),
            key_bindings=keys,
            color_depth=ColorDepth.DEPTH_4_BIT if screen.coloured else ColorDepth.DEPTH_1_BIT,
            erase_when_done=True,
            min_redraw_interval=_FRAME_SECONDS,
            terminal_size_polling_interval=0.25,  # only the main thread is told of a resize
            before_render=self._begin_frame,
            after_render=lambda app: self._frames.end(),
            input=KeyReader(sys.stdin),
            output=Vt100_Output(
                cast(TextIO, self._frames),
                lambda: Size(screen.height, screen.width),
                enable_cpr=False,
            ),
        )
        self.app.ttimeoutlen = 0.05  # how long Esc waits to see whether it begins another key
        self._thread: threading.Thread | None = None
        self._changes = 0  # since the last frame

    def call(self, function: Callable[[], object]) -> bool:
        """Run this on the line's thread, opening the line at first use. False if it has closed."""
        if self._thread is None:
            self._open()
        loop = self.app.loop
        if loop is None or not self.app.is_running:
            return False
        try:
            loop.call_soon_threadsafe(function, context=self.app.context)
        except RuntimeError:
            return False
        return True

    def close(self) -> None:
        def leave() -> None:
            if self.app.is_running and not self.app.is_done:
                self.app.exit()

        if self._thread:
            self.call(leave)
            self._thread.join()

    def _open(self) -> None:
        started = threading.Event()

        def pre_run() -> None:
            self._screen.redraw = self._changed
            sys.stdout = sys.stderr = _ToScreen(self._screen)
            asyncio.get_running_loop().call_soon(started.set)

        def run() -> None:
            try:
                with contextlib.suppress(EOFError, OSError):
                    self.app.run(pre_run, handle_sigint=False, set_exception_handler=False)
            finally:
                self._release()
                started.set()
                self._ended()

        atexit.register(self.close)  # in case a setup asked something, and then failed
        self._screen.gap()
        self._thread = threading.Thread(target=run, daemon=True)
        self._thread.start()
        started.wait()

    def _changed(self) -> None:
        self._changes += 1
        self.app.invalidate()

    def _begin_frame(self, app: Application[Any]) -> None:
        is_flooded, self._changes = self._changes > _FLOOD_CHANGES, 0
        app.min_redraw_interval = _FLOOD_FRAME_SECONDS if is_flooded else _FRAME_SECONDS
        self._frames.begin()
        if text := self._screen.take():
            app.renderer.erase()
            app.output.write_raw(text)
            app.output.flush()

    def _release(self) -> None:
        screen = self._screen
        with screen.lock, contextlib.suppress(OSError):
            sys.stdout, sys.stderr = self._streams
            text, screen.unfinished, screen.redraw = screen.take() + screen.unfinished, "", None
            self._frames.end()
            screen.write(text)


def _rows(rows: Callable[[], list[str]]) -> ConditionalContainer:
    shown: list[str] = []
    frame = -1

    def current() -> list[str]:
        nonlocal frame, shown
        if frame != (now := get_app().render_counter):
            frame, shown = now, rows()
        return shown

    control = FormattedTextControl(lambda: ANSI("\n".join(current())))
    window = Window(control, dont_extend_height=True, always_hide_cursor=True)
    return ConditionalContainer(window, Condition(lambda: bool(current())))


class _Frames(io.TextIOBase):
    """Sends all of a frame in one write, marked as one update, so that nothing flickers."""

    def __init__(self, terminal: TextIO) -> None:
        self._terminal = terminal
        self._held: list[str] | None = None

    def begin(self) -> None:
        self._held = self._held or []

    def end(self) -> None:
        held, self._held = self._held, None
        if held:
            self.write(f"\x1b[?2026h{''.join(held)}\x1b[?2026l")

    def write(self, text: str) -> int:
        if self._held is None:
            with contextlib.suppress(OSError):  # the terminal has gone, which reading will find
                self._terminal.buffer.write(text.encode(self._terminal.encoding, "replace"))
                self._terminal.flush()
        else:
            self._held.append(text)
        return len(text)

    def fileno(self) -> int:
        return self._terminal.fileno()


class _ToScreen(io.TextIOBase):
    """Stands in for stdout and stderr, so that what a plugin prints lands above the input line."""

    encoding = "utf-8"

    def __init__(self, screen: Screen) -> None:
        self._screen, self._terminal = screen, sys.stdout
        self.buffer = sys.stdout.buffer

    def write(self, text: str) -> int:
        if self._screen.redraw is None:  # somebody kept this after the line closed
            return self._terminal.write(text)
        self._screen.write(text)
        return len(text)

    def isatty(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._terminal.fileno()
