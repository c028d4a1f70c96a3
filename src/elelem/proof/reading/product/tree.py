"""A syntax tree with only what runs: no comments, docstrings or needless brackets.

Nothing here recurses, and a step to a parent costs the same at any depth.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from elelem.proof.reading import syntax
from elelem.proof.reading.product.values import Value, number_in, string_in

if TYPE_CHECKING:
    from tree_sitter import Node, TreeCursor

FUNCTIONS = frozenset(
    {
        *("function_definition", "lambda", "function_declaration", "function_expression"),
        *("arrow_function", "method_definition", "generator_function_declaration"),
        *("method_declaration", "func_literal", "function_item", "closure_expression"),
    }
)
CALLS = frozenset({"call", "call_expression", "new_expression", "macro_invocation"})
MEMBERS = frozenset(
    {
        *("attribute", "member_expression", "selector_expression", "field_expression"),
        "scoped_identifier",
    }
)
SUBSCRIPTS = frozenset({"subscript", "subscript_expression", "index_expression"})
ASSIGNMENTS = frozenset(
    {
        *("assignment", "assignment_expression", "assignment_statement", "named_expression"),
        *("variable_declarator", "short_var_declaration", "const_spec", "var_spec"),
        *("let_declaration", "const_item", "static_item"),
        *("field_definition", "public_field_definition"),
    }
)
PAIRS = frozenset({"pair", "keyed_element", "field_initializer", "keyword_argument"})
BLOCKS = frozenset({"block", "statement_block", "module", "program", "source_file"})
RETURNS = frozenset({"return_statement", "return_expression"})
IFS = frozenset({"if_statement", "elif_clause", "if_expression"})
COMPARISONS = frozenset({"comparison_operator", "binary_expression"})

_STRINGS = frozenset(
    {
        *("string", "template_string", "interpreted_string_literal", "raw_string_literal"),
        *("string_literal", "char_literal", "rune_literal"),
    }
)
_NUMBERS = frozenset(
    {"integer", "float", "number", "int_literal", "float_literal", "integer_literal"}
)
_WRAPPERS = frozenset(
    {
        *("parenthesized_expression", "literal_element", "expression_list", "case_pattern"),
        *("expression_statement", "computed_property_name", "match_pattern", "await"),
        *("await_expression", "reference_expression", "negative_literal", "dotted_name"),
    }
)
_LAYOUT = frozenset(",;()")
_TEST_ATTRIBUTE = re.compile(r"#\[(cfg\((all\()?test\b|(\w+::)?(rs)?test\b|test_case\b)")
_SHORT = 400  # bytes


class Part:
    """A node. `tokens` are its keywords and operators, and `value` is set for a literal.

    Two parts have the same `shape` if they differ only in layout, quotes and comments.
    """

    __slots__ = (
        *("children", "end", "field", "function", "kind", "last_line", "line", "parent"),
        *("position", "shape", "source", "start", "tokens", "value"),
    )

    def __init__(self, node: Node, field: str | None, source: bytes) -> None:
        self.kind, self.field, self.source = node.type, field, source
        self.start, self.end = node.start_byte, node.end_byte
        self.line, self.last_line = node.start_point[0] + 1, node.end_point[0] + 1
        self.children: list[Part] = []
        self.tokens: list[str] = []
        self.parent: Part | None = None
        self.function: Part | None = None  # the innermost one around this
        self.value: Value | None = None
        self.position = self.shape = 0

    @property
    def text(self) -> str:
        """Only the start of a long one, so that reading every part stays linear."""
        return self.source[self.start : min(self.end, self.start + _SHORT)].decode(errors="replace")

    @property
    def following(self) -> Part | None:
        siblings = self.parent.children if self.parent else []
        return siblings[self.position + 1] if self.position + 1 < len(siblings) else None

    def child(self, *fields: str) -> Part | None:
        return next((child for child in self.children if child.field in fields), None)

    def walk(self, limit: int | None = None) -> Iterator[Part]:
        """This and all below it, or the first `limit` of them, in the order of the text."""
        yield self
        pending, count = [iter(self.children)], 1
        while pending and count != limit:
            if (part := next(pending[-1], None)) is None:
                pending.pop()
            else:
                yield part
                count += 1
                pending.append(iter(part.children))

    def ancestors(self, limit: int = 30) -> Iterator[Part]:
        part = self
        for _ in range(limit):
            if not part.parent:
                return
            yield (part := part.parent)

    def is_in(self, kinds: Collection[str]) -> bool:
        return self.parent is not None and self.parent.kind in kinds


def read(path: str, content: bytes | None) -> tuple[Part | None, list[Part]]:
    """A file's product code, and the tests that lie among it."""
    node = syntax.parse(path, content)
    if node is None or content is None:
        return None, []
    root = _convert(node.walk(), content)
    tests: list[Part] = []
    for part in root.walk():
        if part.kind in ("source_file", "declaration_list", "program"):
            tests += _take_tests(part)
    for top in (root, *tests):
        for part in top.walk():
            around = part if part.kind in FUNCTIONS else part.function
            for position, child in enumerate(part.children):
                child.parent, child.position, child.function = part, position, around
    return root, tests


def _convert(cursor: TreeCursor, source: bytes) -> Part:
    assert cursor.node
    root = Part(cursor.node, None, source)
    unfinished = [root]
    has_next = cursor.goto_first_child()
    while True:
        if not has_next:
            if len(unfinished) == 1:
                return root
            finished = unfinished.pop()
            _attach(finished, unfinished[-1])
            cursor.goto_parent()
        elif not (node := cursor.node).is_named:
            if node.type not in _LAYOUT:
                unfinished[-1].tokens.append(node.type)
        elif not node.type.endswith(("comment", "line_continuation")):
            unfinished.append(Part(node, cursor.field_name, source))
            if cursor.goto_first_child():
                continue
            finished = unfinished.pop()
            _attach(finished, unfinished[-1])
        has_next = cursor.goto_next_sibling()


def _attach(part: Part, parent: Part) -> None:
    if part.kind == "statement_list":
        parent.children += part.children
        return
    if part.kind in _WRAPPERS and len(part.children) == 1:
        inner = part.children[0]
        is_docstring = part.kind == "expression_statement" and "string" in inner.kind
        if not (is_docstring and inner.kind != "string_literal"):  # Rust's is a block's value
            inner.field = part.field
            parent.children.append(inner)
        return
    part.value = _value_of(part)
    if part.value is not None:
        part.kind, part.children, part.shape = "literal", [], hash(part.value)
    elif part.children:
        part.shape = hash((part.kind, *part.tokens, *(child.shape for child in part.children)))
    else:
        part.shape = hash(part.source[part.start : part.end])
    parent.children.append(part)


def _value_of(part: Part) -> Value | None:
    if part.kind in _NUMBERS:
        return number_in(part.text)
    if part.kind in _STRINGS:
        if any(c.kind in ("interpolation", "template_substitution") for c in part.children):
            return None
        text = part.source[part.start : part.end].decode(errors="replace")
        return string_in(text, raw=part.kind == "raw_string_literal")
    is_sum = part.kind in ("binary_operator", "binary_expression") and part.tokens == ["+"]
    if (is_sum and part.end - part.start < _SHORT) or part.kind == "concatenated_string":
        pieces = [child.value for child in part.children if isinstance(child.value, str)]
        return "".join(pieces) if len(pieces) == len(part.children) else None
    return None


def _take_tests(holder: Part) -> list[Part]:
    """Rust's items that are marked as tests, and Vitest's blocks of tests in the source."""
    kept, tests, is_marked = [], [], False
    for child in holder.children:
        if child.kind == "attribute_item":
            is_marked = is_marked or bool(_TEST_ATTRIBUTE.match(child.text.replace(" ", "")))
            kept.append(child)
        elif is_marked or _is_vitest_block(child):
            tests.append(child)
            is_marked = False
        else:
            kept.append(child)
    holder.children = kept
    return tests


def _is_vitest_block(part: Part) -> bool:
    if part.kind != "if_statement" or part.children[0].text != "import.meta.vitest":
        return False
    return any(called(each) in ("it", "test") for each in part.walk())


def is_name(part: Part) -> bool:
    return not part.children and ("identifier" in part.kind or part.kind == "self")


def last_name(part: Part | None) -> str:
    """`c` for `a.b.c`, `a["c"]`, `"c"` or `c`."""
    if part and part.kind in MEMBERS | SUBSCRIPTS and part.children:
        part = part.children[-1]
    if part and isinstance(part.value, str):
        return part.value
    return part.text if part and is_name(part) else ""


def first_part(part: Part) -> Part:
    """`a` for `a.b[c].d()`."""
    for _ in range(30):
        if not (part.children and (part.kind in MEMBERS | SUBSCRIPTS or part.kind in CALLS)):
            break
        part = part.children[0]
    return part


def called(part: Part) -> str:
    """The last name of what a call calls. Empty for any other part."""
    return last_name(part.children[0]) if part.kind in CALLS and part.children else ""


def receiver(call: Part) -> Part | None:
    callee = call.children[0]
    return callee.children[0] if callee.kind in MEMBERS and callee.children else None


def arguments(call: Part) -> list[Part]:
    return call.children[-1].children if len(call.children) > 1 else []


def assigned(part: Part) -> tuple[Part, Part] | None:
    """The target and the value of an assignment or a declaration."""
    if part.kind not in ASSIGNMENTS:
        return None
    target, value = part.child("left", "name", "pattern", "property"), part.child("right", "value")
    return (target, value) if target and value else None


def function_name(function: Part) -> str:
    """Its own, or that of the variable or property which it is given to."""
    name = function.child("name")
    if not name and function.parent and function.is_in(ASSIGNMENTS | PAIRS):
        name = function.parent.children[0]
    if not name and function.position and function.is_in(("argument_list", "arguments")):
        assert function.parent
        before = function.parent.children[function.position - 1]  # setattr(cls, "name", ...)
        return before.value if isinstance(before.value, str) else ""
    return last_name(name)


def parameters(function: Part) -> list[str]:
    """Their names, without `self`."""
    holder = function.child("parameters", "parameter")
    found = (part.text for part in holder.walk(200) if _is_parameter(part)) if holder else ()
    return [name for name in found if name not in ("self", "cls")]


def _is_parameter(part: Part) -> bool:
    if part.kind not in ("identifier", "shorthand_property_identifier_pattern"):
        return False
    inner = [part, *part.ancestors(3)]
    return part.field not in ("value", "right") and not any(p.field == "type" for p in inner)


def statements(body: Part | None) -> list[Part]:
    """Those of a block, or the one expression that stands in place of a block."""
    if body is None:
        return []
    return body.children if body.kind in BLOCKS else [body]


def returned(statement: Part) -> Part:
    is_return = statement.kind in RETURNS and statement.children
    return statement.children[0] if is_return else statement


def names_in(part: Part, limit: int = 2000) -> set[str]:
    return {each.text for each in part.walk(limit) if is_name(each)}
