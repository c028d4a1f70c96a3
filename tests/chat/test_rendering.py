"""Properties of the parts that need no terminal."""

import json
import random
import re

import pytest

from elelem.chat.history import KEPT, InputHistory
from elelem.chat.long_texts import LongTexts
from elelem.chat.markdown import MarkdownStream
from elelem.chat.screen import Screen
from elelem.chat.styled_text import StyledText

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
        assert not re.search("[\x00-\x08\x0a-\x1f\x7f-\x9f\u202e\ud800]", plain), repr(text)


@pytest.mark.parametrize("unit", ["some *words* here\n", "one long line ", "| a | b |\n"])
def test_the_work_is_linear_in_the_reply(screen, monkeypatch, unit):
    parsed = []
    parse = StyledText._parse
    monkeypatch.setattr(
        StyledText, "_parse", lambda *given: parsed.append(given[1]) or parse(*given)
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
    return InputHistory(path, str, warnings.append, LongTexts())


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
    assert re.sub(r"\x1b\[[0-9;]*m", "", row) == "So 2*3*4, a*b and x**2 + y**2 *differ*"


WORDS = r"""
    build/*.o dist/*.js *cache* **/*.py src/** **kwargs *args __init__.py _private_ <T> </div> &amp;
    &lt; 2 * 3 ** a\*b \_x \\server\share \n C:\Users\_me [a](b) x[0](1) ![x] ~/a ~~ ~~x~~ # > | ||
    $HOME "*" '*.txt' <http://a.b> x=`date` --force 日本語 debug = False
""".split()  # noqa: SIM905
MARKS = ["", "+ ", "- ", "* ", "+", "-", "# ", "## ", "> ", "7. ", "07) ", "$ ", "    ", "rm "]


def plain(rows):
    return [re.sub(r"\x1b\[[0-9;]*m", "", row) for row in rows]


def test_no_character_of_a_command_or_a_diff_is_changed_or_lost(screen, monkeypatch):
    chance = random.Random(18)
    for _ in range(300):
        lines = [
            chance.choice(MARKS) + " ".join(["x", *chance.choices(WORDS, k=chance.randint(1, 9))])
            for _ in range(4)
        ]
        text = "\n".join(lines)
        monkeypatch.setattr(Screen, "width", 200)
        assert plain(rendered(screen, [text])) == lines
        language = chance.choice(["", "diff", "sh", "python", "console", "markdown"])
        code = plain(rendered(screen, [f"```{language}\n{text}"]))
        assert code == [f"  {line}" for line in lines]
        monkeypatch.setattr(Screen, "width", chance.randint(12, 40))
        assert "".join("".join(plain(rendered(screen, [text]))).split()) == "".join(text.split())


@pytest.mark.parametrize(
    "text",
    [
        "--- a/README.md\n+++ b/README.md\n@@ -1 +1 @@\n **a**\n ```\n- **b** `c`\n+ [d](http://e)",
        "for f in `ls`; do rm **old**; done",
        "- const s = `a`, t = sql(`b`), u = [`${c}`]",
        "---\n    ~~~~^^^\n| grep x",
    ],
)
def test_what_looks_like_markdown_in_a_diff_or_a_command_stays(screen, text):
    assert plain(rendered(screen, [text])) == text.split("\n")


def test_a_diff_keeps_its_tabs_and_the_fences_of_its_file(screen):
    rows = rendered(screen, ["```diff\n ```\n+\tcc *.c\n```\n**after**"])
    assert plain(rows) == ["   ```", "  +\tcc *.c", "after"]


def test_a_long_table_keeps_its_columns_and_every_cell(screen, monkeypatch):
    monkeypatch.setattr(Screen, "width", 30)
    body = "| `ls | wc` | 7 |\n" * 300 + "| a | b | c |\n| 日本語のとても長い文章です、本当に |"
    rows = plain(rendered(screen, [f"| run | n |\n|---|--:|\n{body}"]))
    assert rows[0] == "run       n" and rows[2:302] == ["ls | wc   7"] * 300
    assert "".join("".join(rows[302:]).split()) == "ab|c日本語のとても長い文章です、本当に"
