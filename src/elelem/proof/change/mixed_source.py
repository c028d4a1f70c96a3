"""Swaps the tests inside a source file: Rust's test items and doc tests, and Python's doctests."""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from elelem.proof.reading.syntax import parse, text_of

if TYPE_CHECKING:
    from tree_sitter import Node

_Splice = tuple[int, int, bytes]  # the bytes from here to there give way to these

_TEST_ATTRIBUTE = re.compile(
    r"#\[(\w+::)*(test|bench|rstest|test_case|test_matrix|quickcheck|proptest|\w+_test)[(\]]"
)
_FENCED = re.compile(r"^[\s*]*(```|~~~).*?(?:^[\s*]*\1|\Z)", re.MULTILINE | re.DOTALL)
_COMMENTS = ("line_comment", "block_comment")
_BODIES = ("declaration_list", "field_declaration_list", "enum_variant_list")


def swap_python(code: bytes, tests: bytes) -> bytes:
    if b">>>" not in code and b">>>" not in tests:
        return code
    theirs = _first_statements(_tree(".py", tests))
    splices: list[_Splice] = []
    for name, first in _first_statements(_tree(".py", code)).items():
        if name not in theirs:
            continue
        old, new = _docstring(first), _docstring(theirs[name])
        if _examples(old) == _examples(new):
            continue
        text = tests[new.start_byte : new.end_byte] if new else b'""'
        if old:
            splices.append((old.start_byte, old.end_byte, text))
        elif first:
            start = first.start_byte
            indent = code[code.rfind(b"\n", 0, start) + 1 : start]
            splices.append((start, start, text + (b"; " if indent.strip() else b"\n" + indent)))
        else:
            splices.append((len(code), len(code), b"\n" + text + b"\n"))
    return _spliced(code, splices)


def _first_statements(module: Node) -> dict[tuple[str, int], Node | None]:
    """Of the module and each definition, by qualified name and by which of that name it is."""
    found: dict[tuple[str, int], Node | None] = {("", 0): _first_statement(module)}
    seen: Counter[str] = Counter()
    pending = [("", module)]
    while pending:
        name, node = pending.pop()
        if node.type == "decorated_definition" and re.match(r"@(\w+\.)?overload\b", text_of(node)):
            continue
        if node.type in ("function_definition", "class_definition"):
            name += "." + text_of(node.child_by_field_name("name"))
            if first := _first_statement(node.child_by_field_name("body")):
                found[name, seen[name]] = first
                seen[name] += 1
        pending += ((name, child) for child in reversed(node.named_children))
    return found


def _first_statement(body: Node | None) -> Node | None:
    return next((n for n in body.named_children if n.type != "comment"), None) if body else None


def _docstring(first: Node | None) -> Node | None:
    if first and first.type == "expression_statement" and first.named_child_count == 1:
        first = first.named_children[0]
    return first if first and first.type in ("string", "concatenated_string") else None


def _examples(docstring: Node | None) -> list[str]:
    """Each runs from a prompt to a blank line. The prose around them is no test."""
    text = text_of(docstring).lstrip("rRuU")
    quotes = 3 if text[:3] in ('"""', "'''") else 1
    found = re.findall(r"[ \t]*>>>.*(?:\n[ \t]*\S.*)*", text[quotes:-quotes])
    return [textwrap.dedent(example) for example in found]


@dataclass
class _RustItem:
    """A declaration with the attributes and doc comments before it."""

    node: Node
    name: str  # with its kind, as in "function_item add"
    start: int
    attributes: list[str]  # without spaces; a module's inner ones too
    docs: list[Node]

    @property
    def end(self) -> int:
        """With the semicolon after a macro's call, which the grammar takes for a statement."""
        following = self.node.next_sibling
        return (
            following if following and following.type == "empty_statement" else self.node
        ).end_byte

    @property
    def body(self) -> Node | None:
        body = self.node.child_by_field_name("body")
        return body if body and body.type in _BODIES else None

    @property
    def holds_tests(self) -> bool:
        if self.node.type in ("mod_item", "macro_invocation", "expression_statement"):
            return bool(_TEST_ATTRIBUTE.search(text_of(self.node)))
        return any(_TEST_ATTRIBUTE.match(each) for each in self.attributes)

    @property
    def is_conditional(self) -> bool:
        return any(each.startswith("#[cfg(") for each in self.attributes)

    @property
    def is_for_tests(self) -> bool:
        if any(_needs_test(each) for each in self.attributes):
            return True
        return self.node.type != "mod_item" and self.holds_tests


def swap_rust(code: bytes, tests: bytes) -> bytes:
    if not any(re.search(rb"#!?\[[^\]]*test|```|~~~", each) for each in (code, tests)):
        return code
    ours, theirs = _tree(".rs", code), _tree(".rs", tests)
    if any(_needs_test(each) for each in _inner_attributes(ours) + _inner_attributes(theirs)):
        return tests
    return _spliced(code, list(_rust_splices(ours, theirs, code, tests)))


def _rust_splices(
    body: Node, other_body: Node | None, code: bytes, tests: bytes
) -> Iterator[_Splice]:
    """For one file, module, `impl` or type, and all inside it."""
    ours, theirs = _items(body), _items(other_body) if other_body else []
    is_file = body.type == "source_file"
    if other_body:
        top = 0 if is_file else body.start_byte + 1
        yield from _doc_splices(_inner_docs(body), _inner_docs(other_body), top, b"//!")
    # A field or variant that only tests have is bound up with the code that builds its type.
    holds_items = is_file or body.type == "declaration_list"
    our_tests, our_rest = _parted(ours, theirs) if holds_items else ({}, _numbered(ours))
    their_tests, their_rest = _parted(theirs, ours) if holds_items else ({}, _numbered(theirs))

    # Macros are in scope only below their definition, so an item goes before what followed it.
    places = {item.name: item.start for item in reversed(ours)}
    missing = {item.start for key, item in their_tests.items() if key not in our_tests}
    place = len(code) if is_file else body.end_byte - 1
    added: list[_Splice] = []
    for item in reversed(theirs):
        if item.start in missing:
            added.append((place, place, b"\n" + tests[item.start : item.end] + b"\n"))
        else:
            place = places.get(item.name, place)
    yield from reversed(added)

    for key, item in our_rest.items():
        if other := their_rest.get(key):
            yield from _doc_splices(item.docs, other.docs, item.start, b"///")
        if item.body:
            yield from _rust_splices(item.body, other.body if other else None, code, tests)
    for key, item in our_tests.items():
        other = their_tests.get(key)
        yield item.start, item.end, tests[other.start : other.end] if other else b""


_Numbered = dict[tuple[str, int], _RustItem]


def _parted(items: list[_RustItem], others: list[_RustItem]) -> tuple[_Numbered, _Numbered]:
    """The test parts and the rest. What an item is in the other version counts too."""
    namesakes: dict[str, list[_RustItem]] = {}
    for other in others:
        namesakes.setdefault(other.name, []).append(other)
    count = Counter(item.name for item in items)
    tests: list[_RustItem] = []
    rest: list[_RustItem] = []
    for item in items:
        is_test, twins = item.is_for_tests, namesakes.get(item.name, [])
        if len(twins) == count[item.name] == 1 and twins[0].is_for_tests != is_test:
            marked, unmarked = (item, twins[0]) if is_test else (twins[0], item)
            # Either a test was switched off, or a helper for tests became part of the product.
            is_switched_off = unmarked.node.type == "mod_item" and unmarked.is_conditional
            is_test = marked.holds_tests or is_switched_off
        (tests if is_test else rest).append(item)
    return _numbered(tests), _numbered(rest)


def _numbered(items: list[_RustItem]) -> _Numbered:
    seen: Counter[str] = Counter()
    numbered = {}
    for item in items:
        numbered[item.name, seen[item.name]] = item
        seen[item.name] += 1
    return numbered


def _items(body: Node) -> list[_RustItem]:
    items: list[_RustItem] = []
    before: list[Node] = []
    for node in body.named_children:
        if node.type == "attribute_item" or _is_doc(node, "outer"):
            before.append(node)
        elif node.type not in (*_COMMENTS, "inner_attribute_item", "empty_statement", "shebang"):
            attributes = [_squeezed(each) for each in before if each.type == "attribute_item"]
            if node.type == "mod_item" and (inside := node.child_by_field_name("body")):
                attributes += _inner_attributes(inside)
            docs = [each for each in before if each.type in _COMMENTS]
            start = (before[0] if before else node).start_byte
            items.append(_RustItem(node, _name(node), start, attributes, docs))
            before = []
    return items


def _name(node: Node) -> str:
    fields = ("trait", "type") if node.type == "impl_item" else ("name", "argument", "macro")
    parts = [part for field in fields if (part := node.child_by_field_name(field))]
    return " ".join([node.type, *map(_squeezed, parts or [node])])


def _needs_test(attribute: str) -> bool:
    """Whether it is a `cfg` that holds in no build but one of tests."""
    if not attribute.startswith("#[cfg("):
        return False
    enclosing: list[str] = []
    for word, mark in re.findall(r'"[^"]*"|(\w*)([(),])', attribute):
        if word in ("test", "doctest") and set(enclosing) <= {"cfg", "all"}:
            return True
        if mark == "(":
            enclosing.append(word)
        elif mark == ")":
            enclosing = enclosing[:-1]
    return False


def _inner_attributes(body: Node) -> list[str]:
    inner = (node for node in body.named_children if node.type == "inner_attribute_item")
    return [_squeezed(node).replace("#!", "#", 1) for node in inner]


def _inner_docs(body: Node) -> list[Node]:
    return [node for node in body.named_children if _is_doc(node, "inner")]


def _is_doc(node: Node, side: str) -> bool:
    return node.type in _COMMENTS and node.child_by_field_name(side) is not None


def _doc_splices(
    ours: list[Node], theirs: list[Node], place: int, mark: bytes
) -> Iterator[_Splice]:
    if _fenced(ours) == _fenced(theirs):
        return
    # An item keeps some comment, or `deny(missing_docs)` would stop the build.
    lines = [(node.text or b"").rstrip(b"\n") for node in theirs] or [mark + b" No example."]
    place = ours[0].start_byte if ours else place
    yield place, place, b"\n".join(lines) + b"\n"
    yield from ((node.start_byte, node.end_byte, b"") for node in ours)


def _fenced(docs: list[Node]) -> list[str]:
    text = "\n".join(text_of(node.child_by_field_name("doc")).rstrip("\n") for node in docs)
    return [match[0].strip() for match in _FENCED.finditer(text)]


def _squeezed(node: Node) -> str:
    return "".join(text_of(node).split())


def _tree(suffix: str, content: bytes) -> Node:
    """A tree with errors will do: the grammar lags behind its language, and recovers nearby."""
    if (tree := parse("source" + suffix, content)) is None:
        raise ValueError("too large to parse")
    return tree


def _spliced(content: bytes, splices: list[_Splice]) -> bytes:
    pieces, done = [], 0
    for start, end, text in sorted(splices, key=lambda splice: splice[:2]):
        pieces += [content[done:start], text]
        done = end
    return b"".join([*pieces, content[done:]])
