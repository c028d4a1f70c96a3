"""Run elelem in a pseudo-terminal against a scripted model, and draw its screen as SVG."""

import subprocess
import sys
import tempfile
from html import escape
from itertools import groupby
from pathlib import Path

from support.agent import calls, say
from support.cli import User, link_programs
from support.mock_llm import MockLLM
from support.terminal import Terminal

COLUMNS, CELL_WIDTH, ROW_HEIGHT, MARGIN, TITLE_HEIGHT = 88, 8.4, 19, 20, 34
NO_BREAK = "\u00a0"  # browsers collapse a run of ordinary spaces
TITLE = "a real run of elelem; the model's replies are scripted"
COLOURS = {
    "default": "#d8dee9",
    "red": "#f28b82",
    "green": "#8fd19e",
    "brown": "#ebcb8b",
    "blue": "#8ab4f8",
    "cyan": "#78d5e3",
}
FILES = {
    "stats.py": """\
def median(values):
    ordered = sorted(values)
    middle = len(ordered) // 2
    return ordered[middle]
""",
    "test_stats.py": """\
import unittest

from stats import median


class Median(unittest.TestCase):
    def test_odd(self):
        self.assertEqual(median([3, 1, 2]), 2)

    def test_even(self):
        self.assertEqual(median([4, 1, 3, 2]), 2.5)
""",
}
FIX = {
    "path": "stats.py",
    "old": "    return ordered[middle]",
    "new": "    return (ordered[middle] + ordered[~middle]) / 2",
}
SCRIPT = [
    calls(("read", {"path": "test_stats.py"}), ("read", {"path": "stats.py"})),
    calls(
        ("edit", FIX),
        ("shell", {"command": "python3 -B -m unittest -q"}),
        text="With an **even** count, `median` returns the upper of the two middle values.",
    ),
    say(
        "Both tests pass. It now averages the middle pair:\n\n"
        "```python\nassert median([4, 1, 3, 2]) == 2.5\n```"
    ),
    calls(("shell", {"command": 'git commit -am "Average the middle pair"'})),
]


def converse(folder):
    user = User(folder, link_programs(folder / "bin"))
    for name, text in FILES.items():
        user.write(name, text)
    subprocess.run(["git", "init", "-q"], cwd=user.project, env=user.env, check=True)
    user.write("~/.gitconfig", "[user]\nname = You\nemail = you@example.com\n")
    with MockLLM(SCRIPT) as server:
        user.use(server)
        with Terminal(user, "--model", "scripted", columns=COLUMNS, lines=60) as terminal:
            terminal.ready()
            terminal.send("test_even fails. Why? Fix it.")
            terminal.answer("y")
            terminal.wait_for("/undo")
            if "│ OK" not in terminal.text:
                raise SystemExit(f"The tests did not pass in the run:\n{terminal.text}")
            terminal.ready()
            terminal.send("Commit it.")
            terminal.until(lambda: terminal.line == "?")
            return terminal.screen.rows()[: terminal.text.count("\n") + 1]


def draw(rows):
    width = round(COLUMNS * CELL_WIDTH + 2 * MARGIN)
    height = TITLE_HEIGHT + len(rows) * ROW_HEIGHT + MARGIN + 8
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-size="14" '
        'font-family="Menlo, Consolas, DejaVu Sans Mono, monospace">',
        f'<rect width="{width}" height="{height}" rx="8" fill="#1b1e24"/>',
        f'<path d="M0 {TITLE_HEIGHT}H{width}" stroke="#30353f"/>',
        f'<text x="{width / 2}" y="22" fill="#9aa3b2" font-size="12" text-anchor="middle">'
        f"{escape(TITLE)}</text>",
    ]
    for number, row in enumerate(rows, 1):
        column, y = 0, TITLE_HEIGHT + 6 + number * ROW_HEIGHT
        for (colour, bold, dim), cells in groupby(row, lambda c: (c.fg, c.bold, c.blink)):
            text = "".join(cell.data for cell in cells)
            if words := text.strip():
                x = MARGIN + (column + text.index(words)) * CELL_WIDTH
                style = ' font-weight="bold"' * bold + ' opacity=".6"' * dim
                parts.append(
                    f'<text x="{x:.1f}" y="{y}" textLength="{len(words) * CELL_WIDTH:.1f}" '
                    f'fill="{COLOURS[colour]}"{style}>{escape(words).replace(" ", NO_BREAK)}</text>'
                )
            column += len(text)
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    target = Path(sys.argv[1] if sys.argv[1:] else Path(__file__).parents[1] / "docs/chat.svg")
    with tempfile.TemporaryDirectory() as folder:
        target.write_text(draw(converse(Path(folder))), encoding="utf-8")
    print(target)
