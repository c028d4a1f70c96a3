"""Properties of the parts that need no terminal."""

import json
import random
import re

import pytest

from elelem.chat import markdown
from elelem.chat.history import KEPT, InputHistory
from elelem.chat.markdown import MarkdownStream
from elelem.chat.screen import Screen

FRAGMENTS = [
    *("\n", "\n", "\r\n", "\n\n", " ", "  ", "\t", "word", "日本語", "# ", "- ", "1. ", "> "),
    *("**", "*", "_", "__", "~~", "`", "```", "\n```python\n", "\n```\n", '"""', "---", "\\"),
    *("|", "\n| a | b |\n|--|--|\n", "[", "](", ")", "<http://a.b>", "![", "&#13;", "&#x202e;"),
    *("\x1b[2J", "\x9b", "\x07", "\r", "[bold]", "\ud800"),
]


@pytest.fixture
def screen():
    screen = Screen()
    screen.styled = screen.coloured = True
    return screen


def rendered(screen, pieces):
    stream = MarkdownStream(screen)
    return [row for piece in pieces for row in stream.feed(piece)] + stream.finish()


def test_any_text_renders_the_same_however_it_is_split_and_holds_only_colour_codes(screen):
    chance = random.Random(5)
    for _ in range(150):
        text = "".join(chance.choices(FRAGMENTS, k=30))
        rows = rendered(screen, [text])
        assert rendered(screen, text) == rows
        unfinished = MarkdownStream(screen)
        unfinished.feed(text)
        plain = re.sub(r"\x1b\[[0-9;]*m", "", "".join(rows + unfinished.preview()))
        assert not re.search("[\x00-\x1f\x7f-\x9f\u202e\ud800]", plain), repr(text)


@pytest.mark.parametrize("unit", ["some *words* here\n", "one long line ", "| a | b |\n"])
def test_the_work_is_linear_in_the_reply(screen, monkeypatch, unit):
    parsed = []
    monkeypatch.setattr(
        markdown, "_inline", lambda source, style="": parsed.append(source) or markdown.Text()
    )

    def work(count):
        stream = MarkdownStream(screen)
        parsed.clear()
        for number in range(count):
            stream.feed(unit)
            if number % 20 == 0:
                stream.preview()
        stream.finish()
        return sum(map(len, parsed))

    assert 0 < work(1200) < 5 * work(300) * 1.2


def history(path, warnings):
    return InputHistory(path, str, warnings.append)


def test_history_survives_a_torn_write_and_is_trimmed(tmp_path):
    path = tmp_path / "history.jsonl"
    path.write_text('{"version": 1}\n' + "\n".join(f'"{n}"' for n in range(3 * KEPT)) + '\n"tor')
    history(path, []).store_string("two\nlines")
    entries = list(history(path, []).load_history_strings())
    assert entries[:2] == ["two\nlines", str(3 * KEPT - 1)] and len(entries) == KEPT
    assert [json.loads(line) for line in path.read_text().splitlines()][1:] == entries[::-1]


def test_history_from_a_newer_version_is_left_alone(tmp_path):
    path, warnings = tmp_path / "history.jsonl", []
    path.write_text('{"version": 2}\n"entry"')
    newer = history(path, warnings)
    assert list(newer.load_history_strings()) == []
    newer.store_string("more")
    assert path.read_text() == '{"version": 2}\n"entry"' and "newer elelem" in warnings[0]


def test_a_star_between_operands_is_kept(screen):
    [row] = rendered(screen, ["**So** 2*3*4, `a*b` and x**2 + y**2 *differ*"])
    assert re.sub(r"\x1b\[[0-9;]*m", "", row) == "So 2*3*4, a*b and x**2 + y**2 differ"
