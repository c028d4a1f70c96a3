import io
import random
import sys

import pytest
from rich.text import Text
from wcwidth import wcswidth

from elelem.host.display.live_rows import LiveRows
from elelem.host.display.tables import columns
from elelem.host.display.wording import sentence_for
from elelem.host.events import Compacted, ReplyDiscarded


def test_columns_are_two_spaces_apart_and_lines_end_bare():
    assert columns([("a", "b", ""), ("long", "c", "d")], indent=" ") == " a     b\n long  c  d"
    assert columns([]) == ""


def test_wide_and_combining_characters_line_up():
    assert columns([("日本", "x"), ("e\u0301", "y")]) == "日本  x\ne\u0301     y"


def test_outside_text_stays_text():
    assert columns([("\x1b[2J", "[red]a\nb\tc")]) == "\\x1b[2J  [red]a b c"


def test_a_cell_past_the_widest_pushes_only_its_own_row():
    assert columns([("abcdef", "x"), ("a", "y")], widest=3) == "abcdef  x\na    y"


def test_any_cells_give_one_line_a_row_with_the_last_column_in_line():
    pieces = ["a", " ", "語", "🙂", "e\u0301", "\n", "\r\n", "\t", "\x1b", "\u2028", "\ud800"]
    chance = random.Random(0)
    for _ in range(200):
        cells = ["".join(chance.choices(pieces, k=chance.randrange(6))) for _ in range(8)]
        lines = columns((cells[n], cells[n + 4], "|") for n in range(4)).splitlines()
        assert len(lines) == 4 and all(line.isprintable() for line in lines)
        assert len(set(map(wcswidth, lines))) == 1


def test_events_are_worded_on_one_line():
    assert sentence_for(Compacted(12000, 900)) == "Compacted about 12,000 tokens to 900."
    assert sentence_for(ReplyDiscarded("cut\n\x1b")).endswith("asked for again: cut \\x1b")


@pytest.fixture
def live(monkeypatch):
    for name, value in {"TERM": "xterm", "TTY_COMPATIBLE": "1", "COLUMNS": "10"}.items():
        monkeypatch.setenv(name, value)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", io.StringIO())
        return LiveRows(lambda: [Text("[red]0123456789"), Text("second")], keep=True)


def is_drawing(live):
    written = live.console.file.getvalue()
    hide_cursor, show_cursor = "\x1b[?25l", "\x1b[?25h"
    return written.rfind(hide_cursor) > written.rfind(show_cursor)


def test_live_rows_are_cut_to_the_terminal(live):
    with live:
        pass
    assert "[red]0123…\nsecond" in live.console.file.getvalue()


def test_live_rows_come_back_after_the_last_pause_and_never_after_the_end(live):
    late = live.paused()
    with live:
        with live.paused():
            with live.paused():
                pass
            assert not is_drawing(live)
        assert is_drawing(live)
        late.__enter__()
    late.__exit__(None, None, None)
    assert not is_drawing(live)
