"""Find tests and functions in a file by their layout, which is enough for formatted code."""

import ast
import re
import textwrap

from msgspec import Struct

_TESTS = {
    "go": r"^func (?P<name>Test\w+|Example\w*)\(",
    "javascript": r"^ *(?:test|it)(?:\.each)?\((?P<name>.*)",
    "rust": r"^ *#\[test\]\n(?: *#.*\n)* *fn (?P<name>\w+)|^test!\(\s*(?P<made>\w+),",
}
_FUNCTIONS = {
    "go": r"^func (?:\([^)]*\) )?(?P<name>\w+)\(",
    "javascript": r"^(?:export )?function (?P<name>\w+)|^\S+\.(?P<made>\w+) = function",
    "rust": r"^ *(?:pub\S* )?fn (?P<name>\w+)",
}


class Block(Struct, frozen=True):
    """Whole lines of a file: `head` opens the body and `tail` closes it."""

    path: str
    name: str
    line: int
    head: str
    body: str
    tail: str

    @property
    def text(self):
        return self.head + self.body + self.tail

    @property
    def lines(self):
        return range(self.line, self.line + self.text.count("\n"))

    @property
    def margin(self):
        return margin(self.head)

    def with_body(self, body):
        """The block around other lines, or unchanged if it has no body, like a macro's call."""
        if not self.body:
            return self.text
        return self.head + textwrap.indent(body, margin(self.body)) + self.tail

    def starting_with(self, lines):
        if not self.body:
            return self.text
        return self.head + textwrap.indent(lines, margin(self.body)) + self.body + self.tail

    def below(self, line):
        return f"{self.margin}{line}\n{self.text}"


def margin(text):
    return re.match(r"\n*([ \t]*)", text)[1]


def tests_in(path, text, language):
    if language == "python":
        return [block for block in _python(path, text) if block.name.startswith("test")]
    return _braced(path, text, _TESTS[language])


def functions_in(path, text, language):
    if language == "python":
        return _python(path, text)
    return _braced(path, text, _FUNCTIONS[language])


def replaced(text, changes):
    """`text` with each (block, new text) put in."""
    lines = text.split("\n")
    for block, new in sorted(changes, key=lambda change: -change[0].line):
        lines[block.line - 1 : block.lines.stop - 1] = new.split("\n")[:-1]
    return "\n".join(lines)


def _python(path, text):
    lines = [line + "\n" for line in text.split("\n")]
    nodes, blocks = list(ast.parse(text).body), []
    for node in nodes:
        if isinstance(node, ast.ClassDef):
            nodes.extend(node.body)
        elif isinstance(node, ast.FunctionDef):
            start, first = _first_line(node), _first_line(node.body[0])
            if ast.get_docstring(node):
                first = node.body[0].end_lineno + 1
            head, body = lines[start - 1 : first - 1], lines[first - 1 : node.end_lineno]
            blocks.append(Block(path, node.name, start, "".join(head), "".join(body), ""))
    return blocks


def _first_line(node):
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def _braced(path, text, pattern):
    blocks, taken = [], 0
    for match in re.finditer(pattern, text, re.MULTILINE):
        if match.start() < taken:
            continue
        rest, indent = text[match.start() :], margin(match[0])
        end = re.match(r".*[;}] *\n", rest) or re.search(rf"(?m)^{indent}[)}}].*(?<![{{(])\n", rest)
        if not end:
            continue
        whole, taken = rest[: end.end()], match.start() + end.end()
        opening = match.lastgroup == "name" or "function" in match[0]
        opened = re.search(r"(\)|=>|\)[ :].*|^ *)\s*\{\n", whole[: end.start()], re.MULTILINE)
        split = opened.end() if opened and opening else end.start()
        parts = whole[:split], whole[split : end.start()], whole[end.start() :]
        if not parts[0]:
            parts = whole, "", ""
        line = text.count("\n", 0, match.start()) + 1
        blocks.append(Block(path, match[match.lastgroup], line, *parts))
    return blocks
