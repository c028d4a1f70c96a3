"""Bash text as words, redirections and assignments, by way of tree-sitter-bash.

That grammar was made for editors, and it accepts text that it reads differently from bash: it
misses backticks in here-documents, splits a word at a continued line, and takes a carriage return
for a space. So nothing counts as certain unless it is of a kind listed here, with nothing but
blanks between its tokens and no live syntax left inside them.
"""

import functools
import itertools
import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

import msgspec

if TYPE_CHECKING:
    from tree_sitter import Language, Node

MAX_BYTES = 128 * 1024  # the most that Linux passes to a program in one argument
MAX_PIPES = 2_000  # the grammar's error recovery is quadratic in a pipeline's length
MAX_DEPTH = 400
MAX_SUBSTITUTIONS = 100  # that are read in one long line of a here-document
_LONG_LINE = re.compile(rb"(?m)^.{1000,}")
NOT_FILES = ("/dev/null", "/dev/stdout", "/dev/stderr")

_COMMANDS = {"command", "declaration_command", "unset_command", "test_command"}
_REDIRECTS = {"file_redirect", "heredoc_redirect", "herestring_redirect"}
_OPERATORS = _REDIRECTS | {
    *("list", "pipeline", "subshell", "compound_statement", "function_definition"),
    *("command_substitution", "process_substitution", "redirected_statement"),
    *("if_statement", "elif_clause", "else_clause", "while_statement", "for_statement"),
    *("do_group", "case_statement", "case_item"),
}
_EXPRESSIONS = {"unary_expression", "binary_expression", "parenthesized_expression"}
_WORD_PARTS = {
    *("word", "number", "string", "string_content", "raw_string", "ansi_c_string", "regex"),
    *("concatenation", "simple_expansion", "expansion", "brace_expression", "extglob_pattern"),
    *("variable_name", "special_variable_name", "command_name", "test_operator"),
}
_PLAIN = {
    *("program", "comment", "negated_command", "variable_assignment", "variable_assignments"),
    *("file_descriptor", "heredoc_start", "heredoc_body", "heredoc_content", "heredoc_end"),
}
_KNOWN = _COMMANDS | _OPERATORS | _EXPRESSIONS | _WORD_PARTS | _PLAIN
# Other forms (${!x}, ${x@P}, ${x:n}, ${x=y}) evaluate or assign.
_PLAIN_EXPANSION = r"\$\{#?(\w+|[@*?#])((:?[-+?]|[#%/^,])[^'\"`(){}\\]*)?\}"
_PRINTED_HEREDOC = rb"\$\(\s*cat +<< *(['\"]?)(\w+)\1\n((?:(?!\2\n).*\n)*)\2\n\s*\)"
_ANSI_ESCAPE = r"(?s)\\(x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{1,4}|[0-7]{1,3}|.)"
_ANSI_LETTERS = dict(zip("abefnrtv\\'\"?", "\a\b\x1b\f\n\r\t\v\\'\"?", strict=True))


class Word(msgspec.Struct, frozen=True):
    text: str
    literal: bool  # False if the shell would expand it


class Script(msgspec.Struct):
    commands: list[list[Word]] = []
    writes: list[Word] = []
    assigned: list[str] = []
    has_operators: bool = False
    certain: bool = True


def read(text: str) -> Script:
    source = text.encode(errors="replace")
    if len(source) > MAX_BYTES or source.count(b"|") > MAX_PIPES:
        return Script(has_operators=True, certain=False)
    reader = _SyntaxReader(source)
    if joined := reader.without_continued_words():
        reader = _SyntaxReader(joined)
    return reader.script


@functools.cache
def _bash() -> "Language":
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


def _tree(source: bytes) -> "Node":
    """Parse it with a letter in place of two things that the grammar handles badly.

    It drops the `-` of `python - <<EOF`. And at each `$` in a here-document it goes back to the
    start of the line, so long lines lose theirs. Offsets stay, and text is read from the source.
    """
    from tree_sitter import Parser

    def parsed(hidden: list[int]) -> "Node":
        shown = bytearray(re.sub(rb"(?<=[ \t])-(?=[ \t]*<<)", b"x", source))
        for offset in hidden:
            shown[offset] = ord("x")
        return Parser(_bash()).parse(bytes(shown)).root_node

    dollars = list(_dollars_in_long_lines(source)) if b"<<" in source else []
    for _ in range(2):
        root = parsed(dollars)
        in_bodies = bytearray(len(source) if dollars else 0)
        for node in _nodes(root, "heredoc_body") if dollars else ():
            in_bodies[node.start_byte : node.end_byte] = b"\1" * (node.end_byte - node.start_byte)
        if (kept := [offset for offset in dollars if in_bodies[offset]]) == dollars:
            return root
        dollars = kept
    return parsed([])


def _dollars_in_long_lines(source: bytes) -> Iterator[int]:
    """But for the first that start a command. A here-document with any of those is not certain."""
    for line in _LONG_LINE.finditer(source):
        commands = itertools.count(1)
        for dollar in re.finditer(rb"\$(\()?", line[0]):
            if not dollar[1] or next(commands) > MAX_SUBSTITUTIONS:
                yield line.start() + dollar.start()


def _nodes(root: "Node", kind: str) -> Iterator["Node"]:
    """The outermost of that kind, in order."""
    pending = [root]
    while pending:
        if (node := pending.pop()).type == kind:
            yield node
        else:
            pending += reversed(node.children)


def for_old_bash(text: str) -> str:
    """With each `$(cat <<'EOF' …)` as a `printf` of the same text.

    macOS has bash 3.2, which looks for quotes and brackets inside such a here-document.
    """
    if "<<" not in text or not read(text).certain:
        return text
    source = os.fsencode(text)
    for node in reversed(list(_nodes(_tree(source), "command_substitution"))):
        start = source.index(b"$", node.start_byte) if node.children[0].type == "$(" else 0
        found = re.fullmatch(_PRINTED_HEREDOC, source[start : node.end_byte])
        if found and (found[1] or not re.search(rb"[$`\\]", found[3])):
            body = re.sub(rb"[\\'\"`()#${}]", lambda mark: b"\\0%03o" % mark[0][0], found[3])
            source = source[:start] + b"$(printf %%b '%s')" % body + source[node.end_byte :]
    return os.fsdecode(source)


class _SyntaxReader:
    def __init__(self, source: bytes) -> None:
        self.source, self.script = source, Script()
        self.continuations: list[int] = []
        self.stray: dict[int, list[Node]] = {}  # by command: arguments after a redirection
        root = _tree(source)
        self.require(not root.has_error and b"\0" not in source)
        first, last = (root.children[0], root.children[-1]) if root.children else (root, root)
        for gap in ((0, first.start_byte), (last.end_byte, len(source))):
            self.check_gap(*gap, newlines=True)
        statements = [child for child in root.children if child.type != "comment"]
        self.script.has_operators = root.has_error or len(statements) > 1
        pending = [(root, 0)]
        while pending:
            node, depth = pending.pop()
            if depth > MAX_DEPTH:
                self.require(False)
            elif self.visit(node):
                pending += [(child, depth + 1) for child in reversed(node.children)]

    def without_continued_words(self) -> bytes | None:
        starts = sorted(set(self.continuations))
        spans = zip([0, *(start + 2 for start in starts)], [*starts, None], strict=True)
        return b"".join(self.source[start:end] for start, end in spans) if starts else None

    def require(self, condition: object) -> None:
        self.script.certain &= bool(condition)

    def text(self, node: "Node") -> str:
        return self.source[node.start_byte : node.end_byte].decode(errors="replace")

    def visit(self, node: "Node") -> bool:
        """Record one node, and say whether to look inside it."""
        kind = node.type
        if not node.is_named:
            self.require(kind not in ("((", "``", "select"))
            return False
        self.require(kind in _KNOWN)
        self.script.has_operators |= kind in _OPERATORS
        self.check_tokens(node)
        if kind in _COMMANDS:
            self.add_command(node)
        elif kind == "redirected_statement":
            self.adopt_stray_arguments(node)
        elif kind == "file_redirect":
            self.add_redirect(node)
        elif kind in ("variable_assignment", "for_statement"):
            name = node.child_by_field_name("name") or node.child_by_field_name("variable")
            self.require(kind == "for_statement" or "=\\\n" not in self.text(node))
            self.script.assigned.append(self.text(name) if name else "")
        elif kind == "heredoc_redirect":
            self.check_heredoc(node)
        elif kind in ("negated_command", "compound_statement"):
            self.require(re.match(r"[!{][ \t\n]", self.text(node)))
        elif kind == "expansion":
            self.require(re.fullmatch(_PLAIN_EXPANSION, self.text(node)))
        elif kind == "command_substitution" and self.text(node).lstrip().startswith("`"):
            self.require(not re.search(r"[\\`#]", self.text(node).strip()[1:-1]))
        elif kind == "comment":
            self.require(
                self.source[max(node.start_byte - 1, 0)] in b" \t\n;" or not node.start_byte
            )
        return True

    def check_tokens(self, node: "Node") -> None:
        kind, children = node.type, node.children
        if kind in ("word", "string_content", "regex", "extglob_pattern"):
            bare = re.sub(r"(?s)\\.", "x", self.text(node))
            live = r"`|\$[({\[]|\"" if kind == "string_content" else r"[\s`'\";&|<>()]|\$[{\[]"
            self.require(not re.search(live, bare))
        elif kind == "simple_expansion":
            self.require(re.fullmatch(r"\s*\$(\w+|[-@*#?$!])", self.text(node)))
        elif kind == "ansi_c_string":
            self.require(re.fullmatch(r"(?s)\$'(?>(?:[^'\\]|\\.)*)'", self.text(node)))
        elif kind not in ("string", "heredoc_body"):
            one_line = kind in _COMMANDS or kind in ("file_redirect", "redirected_statement")
            for left, right in itertools.pairwise(children):
                self.check_gap(left.end_byte, right.start_byte, newlines=not one_line)

    def check_gap(self, start: int, end: int, *, newlines: bool) -> None:
        gap = self.source[start:end]
        blanks = gap.replace(b"\\\n", b"")
        self.require(not blanks.strip(b" \t\n" if newlines else b" \t"))
        if gap and not blanks:
            self.require(False)
            self.continuations += range(start, end, 2)

    def check_heredoc(self, node: "Node") -> None:
        parts = {child.type: child for child in node.children}
        if not {"heredoc_start", "heredoc_body", "heredoc_end"} <= parts.keys():
            return self.require(False)
        start, body, end = (parts[f"heredoc_{part}"] for part in ("start", "body", "end"))
        marker = re.fullmatch(r"(['\"]?)(\w+)\1", self.text(start))
        indent = "\t" if "<<-" in parts else ""
        first_line = self.source.find(b"\n", start.end_byte) + 1
        lines = self.source[first_line : end.end_byte].decode(errors="replace").split("\n")
        lines = [line.lstrip(indent) for line in lines]
        self.require(marker and marker[2] == lines[-1] and marker[2] not in lines[:-1])
        self.require(self.source[end.end_byte : end.end_byte + 1] in (b"", b"\n"))
        self.require(not self.source[first_line : body.start_byte].strip())
        if not (marker and marker[1]):
            self.require(not re.search(r"`|\$[({\[]|\\\n", "\n".join(lines)))
        return None

    def adopt_stray_arguments(self, statement: "Node") -> None:
        """The grammar gives the `b` of `a >x b` to the redirection."""
        stray, redirects = [], statement.children_by_field_name("redirect")
        for redirect in redirects:
            redirects += redirect.children_by_field_name("redirect")
            stray += redirect.children_by_field_name("argument")
            targets = redirect.children_by_field_name("destination")
            stray += targets[0 if self.operator(redirect).endswith("&-") else 1 :]
        owner = statement.child_by_field_name("body")
        while owner and owner.type in ("list", "pipeline", "negated_command"):
            owner = owner.named_children[-1]
        if stray and owner and owner.type == "command":
            self.stray[owner.id] = stray
        else:
            self.require(not stray)

    def operator(self, redirect: "Node") -> str:
        return next((child.type for child in redirect.children if not child.is_named), "")

    def add_redirect(self, node: "Node") -> None:
        operator, targets = self.operator(node), node.children_by_field_name("destination")
        if not targets or ">" not in operator or operator.endswith("&-"):
            return
        self.require(len(targets) == 1 or targets[0].end_byte < targets[1].start_byte)
        target = self.word(targets[0])
        duplicates = operator == ">&" and re.fullmatch(r"[0-9]+|-", target.text)
        if operator == ">&":  # bash expands this target twice
            self.require(re.fullmatch(r"[\w./-]+", target.text))
        if not duplicates and target.text not in NOT_FILES:
            self.script.writes.append(target)

    def add_command(self, node: "Node") -> None:
        parts, pending = [], [*node.children, *self.stray.pop(node.id, ())]
        for child in pending:
            if child.type in _EXPRESSIONS:
                pending += child.children
            elif child.type in _REDIRECTS:
                self.require(len(child.children_by_field_name("destination")) < 2)
            elif child.type != "variable_assignment" or node.type != "command":
                parts.append(child)
        words: list[Word] = []
        end = -1
        for part in sorted(parts, key=lambda part: part.start_byte):
            word = self.word(part)
            if part.start_byte == end:
                word = Word(words.pop().text + word.text, literal=False)
            words.append(word)
            end = part.end_byte
        if node.type == "test_command":
            self.require(not {"<", ">", ">>", "|", "&", "||", "&&"} & {part.type for part in parts})
        if words:
            self.require(not re.match(r"\w+(\[.*\])?\+?=|[!{}]$", words[0].text))
            self.script.commands.append(words)

    def word(self, node: "Node") -> Word:
        kind, text = node.type, self.text(node)
        if kind in ("command_name", "concatenation", "variable_assignment"):
            parts = [self.word(child) for child in node.children]
            self.require("".join(map(self.text, node.children)) == text)
            expands = re.search(r"\{.*(,|\.\.)|\[", re.sub(r"'[^']*'|\"[^\"]*\"", "", text[:4096]))
            literal = all(part.literal for part in parts) and not (expands and len(parts) > 1)
            return Word("".join(part.text for part in parts), literal)
        if kind == "raw_string":
            return Word(text[1:-1], True)
        if kind == "string":
            literal = all(child.type == "string_content" for child in node.named_children)
            return Word(re.sub(r'\\(?:\n|([$`"\\]))', r"\1", text[1:-1]), literal)
        if kind == "ansi_c_string":
            decoded = re.sub(_ANSI_ESCAPE, _ansi_character, text[2:-1])
            return Word(decoded.partition("\0")[0], not re.search(r"\\[cUE]", text))
        if kind in ("word", "number", "variable_name", "test_operator") or not node.is_named:
            literal = not node.children and not re.search(r"[*?$]", re.sub(r"(?s)\\.", "", text))
            return Word(re.sub(r"(?s)\\(?:\n|(.))", r"\1", text), literal)
        return Word(text, False)


def _ansi_character(escape: re.Match[str]) -> str:
    code = escape[1]
    if code[0] in "xu" and len(code) > 1:
        return chr(int(code[1:], 16))
    if code[0] in "01234567":
        return chr(int(code, 8) % 256)
    return _ANSI_LETTERS.get(code, escape[0])
