"""Turns a file's syntax tree into terms."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from elelem.proof.reading.suite.terms import NOTHING, Term, words
from elelem.proof.reading.syntax import language_of, line_of, parse, text_of, walk

if TYPE_CHECKING:
    from tree_sitter import Node

# Whatever lies deeper becomes one opaque term, so all that reads terms may recurse.
MAX_DEPTH = 64


COMMENTS = words("comment line_comment block_comment line_continuation hash_bang_line")
_DROPPED = COMMENTS | words(
    """empty_statement pass_statement type type_annotation type_arguments type_parameters
    mutable_specifier optional_chain interface_declaration type_alias_declaration
    accessibility_modifier keyword_separator positional_separator"""
)
_WRAPPERS = words(
    """parenthesized_expression expression_statement literal_element as_expression
    satisfies_expression non_null_expression decorator attribute_item with_item as_pattern_target
    else_clause reference_expression mut_pattern reference_pattern finally_clause"""
)
STRINGS = words(
    """string concatenated_string template_string interpreted_string_literal raw_string_literal
    string_literal rune_literal char_literal"""
)
_NUMBERS = words("integer float number int_literal float_literal integer_literal")
_CONSTANTS = words("true false none null nil undefined boolean_literal")
_OPERATORS = {"&&": "and", "||": "or", "!": "not", "===": "==", "!==": "!="}
_PUNCTUATION = words(", ; ( ) { } [ ] const let var")
_KINDS = {
    kind: common
    for common, kinds in {
        "block": """module program source_file block statement_block statement_list class_body
            declaration_list lexical_declaration variable_declaration var_declaration
            const_declaration var_spec_list""",
        "list": """list tuple set array expression_list pattern_list tuple_pattern list_pattern
            array_pattern array_expression tuple_expression literal_value parameters
            lambda_parameters formal_parameters closure_parameters with_clause argument_list
            arguments field_initializer_list""",
        "record": "dictionary object object_pattern",
        "index": "subscript subscript_expression index_expression",
        "return": "return_statement return_expression",
        "throw": "raise_statement throw_statement",
        "leave": "break_statement continue_statement break_expression continue_expression",
        "await": "await await_expression",
        "assert": "assert_statement",
        "try": "try_statement",
        "handler": "except_clause catch_clause",
        "with": "with_statement",
        "while": "while_statement while_expression",
        "import": """import_statement import_from_statement future_import_statement
            import_declaration use_declaration""",
    }.items()
    for kind in kinds.split()
}
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U000[0-9a-fA-F]{5}|.)", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "\n": "", "\\": "\\", "'": "'", '"': '"', "`": "`"}
_QUOTED = re.compile(r"""([A-Za-z]*)(#*)("{3}|'{3}|["'`])(.*)\3\2""", re.DOTALL)


def normal_form(path: str, content: bytes | None) -> Term | None:
    """The file as one block, or None if it is in no language that is read."""
    if content is None:
        return None
    content = content.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
    root = parse(path, content)
    return _Reader(path, content).block(root) if root else None


class _Reader:
    def __init__(self, path: str, content: bytes, lines_before: int = 0, depth: int = 0) -> None:
        self._path = path
        self._language = language_of(path)
        self._content = memoryview(content)
        self._lines_before = lines_before
        self._depth = depth

    def term(self, node: Node | None) -> Term:
        if node is None or (kind := node.type) in _DROPPED:
            return NOTHING
        if kind.endswith(("identifier", "identifier_pattern")) and not node.child_count:
            return self._made(node, "name", text_of(node))
        if self._depth >= MAX_DEPTH:
            leaves = (n for n in walk(node) if not n.child_count and n.type not in COMMENTS)
            texts = (text_of(leaf) for leaf in leaves if leaf.type not in _PUNCTUATION)
            return self._made(node, "opaque", " ".join(texts))
        self._depth += 1
        term = _READERS.get(kind, _Reader._other)(self, node)
        self._depth -= 1
        return term

    def block(self, node: Node | None) -> Term:
        term = self.term(node)
        return term if term.kind == "block" else self._block_of(node, [term])

    def _made(
        self, node: Node | None, kind: str, text: str = "", parts: Iterable[Term] = ()
    ) -> Term:
        if node is None:
            return Term(kind, text, parts)
        source = self._content[node.start_byte : node.end_byte]
        return Term(kind, text, parts, line_of(node) + self._lines_before, source)

    def _terms(self, nodes: Iterable[Node]) -> list[Term]:
        return [term for term in map(self.term, nodes) if term is not NOTHING]

    def _field(self, node: Node, *names: str) -> Term:
        return self.term(_child(node, *names))

    def _other(self, node: Node) -> Term:
        kind = _KINDS.get(node.type)
        if kind:
            text = node.type.partition("_")[0] if kind == "leave" else ""
            return self._made(node, kind, text, self._terms(node.named_children))
        if not node.child_count:
            return self._made(node, "name" if node.is_named else "word", text_of(node))
        children = (child for child in node.children if child.type not in _PUNCTUATION)
        return self._made(node, node.type, "", self._terms(children))

    def _wrapper(self, node: Node) -> Term:
        for child in node.named_children:
            if (term := self.term(child)) is not NOTHING:
                return term
        return NOTHING

    def _block(self, node: Node) -> Term:
        statements, attributes = [], []
        for child in node.named_children:
            term = self.term(child)
            if child.type in ("attribute_item", "decorator"):
                attributes.append(term)
            elif term is not NOTHING:
                statements.append(_decorated(term, attributes))
                attributes = []
        return self._block_of(node, statements)

    def _block_of(self, node: Node | None, statements: Iterable[Term]) -> Term:
        flat: list[Term] = []
        for statement in statements:
            if statement.kind == "block":
                flat += statement.parts
            elif statement.kind == "string" and self._language == "python":
                continue  # a docstring
            elif statement is not NOTHING:
                flat.append(statement)
        return self._made(node, "block", "", flat)

    def _string(self, node: Node) -> Term:
        if node.type == "concatenated_string":
            return self._joined(node, self._terms(node.named_children))
        quoted = _QUOTED.fullmatch(text_of(node))
        if not quoted:
            return self._made(node, "string", text_of(node))
        prefix = quoted[1].lower()
        raw = "r" in prefix or node.type == "raw_string_literal"
        holes = ("interpolation", "template_substitution")
        if not any(child.type in holes for child in node.named_children):
            value = quoted[4] if raw else _unescaped(quoted[4])
            return self._made(node, "string", value)
        pieces = []
        for child in node.named_children:
            if child.type in holes:
                pieces += [Term("hole", "", self._terms(child.named_children))]
            elif child.type not in ("string_start", "string_end"):
                pieces += [Term("string", text_of(child) if raw else _unescaped(text_of(child)))]
        return self._joined(node, pieces)

    def _joined(self, node: Node, pieces: Iterable[Term]) -> Term:
        parts: list[Term] = []
        texts: list[str] = []
        for piece in pieces:
            for part in piece.parts if piece.kind == "template" else [piece]:
                if part.kind == "string":
                    texts.append(part.text)
                else:
                    parts += [Term("string", "".join(texts)), part]
                    texts = []
        if not parts:
            return self._made(node, "string", "".join(texts))
        parts.append(Term("string", "".join(texts)))
        return self._made(node, "template", "", (part for part in parts if part.text or part.parts))

    def _number(self, node: Node) -> Term:
        text = text_of(node).replace("_", "").lower()
        try:
            whole = text.isdigit() or text.startswith(("0x", "0o", "0b"))
            value = int(text, 0) if whole else float(text)
            text = str(int(value) if whole or float(value).is_integer() else value)
        except ValueError:
            pass  # it has a suffix, and is compared as it is written
        return self._made(node, "number", text)

    def _constant(self, node: Node) -> Term:
        text = text_of(node).lower()
        return self._made(node, "constant", "null" if text in ("none", "nil") else text)

    def _regex(self, node: Node) -> Term:
        flags = "".join(sorted(text_of(_child(node, "flags"))))
        return self._made(node, "regex", f"{text_of(_child(node, 'pattern'))}/{flags}")

    def _operation(self, node: Node) -> Term:
        signs = [" ".join(text_of(child).split()) for child in node.children if not child.is_named]
        signs = [_OPERATORS.get(sign, sign) for sign in signs]
        operands = self._terms(node.named_children)
        if len(signs) > 1 and len(operands) == len(signs) + 1:  # a < b < c
            links = (
                self._made(node, "operator", s, operands[i : i + 2]) for i, s in enumerate(signs)
            )
            return self._made(node, "operator", "and", links)
        sign = " ".join(signs)
        kinds = [operand.kind for operand in operands]
        if sign == "+" and kinds == ["string", "string"]:
            return self._joined(node, operands)
        if sign == "-" and kinds == ["number"]:
            return self._made(node, "number", f"-{operands[0].text}")
        return self._made(node, "operator", sign, operands)

    def _member(self, node: Node) -> Term:
        if node.type == "attribute" and self._language == "rust":
            return self._with_tokens(node, self.term(node.named_children[0]))
        owner = self._field(node, "object", "operand", "value", "path", "package")
        name = text_of(_child(node, "attribute", "property", "field", "name"))
        return self._made(node, "member", name, [owner])

    def _call(self, node: Node) -> Term:
        callee = self._field(node, "function", "constructor")
        given = self._field(node, "arguments")
        arguments = given.parts if given.kind in ("list", "nothing") else [given]
        if callee.kind == "await" and callee.parts:  # how TypeScript's grammar reads `await f<T>()`
            return callee.with_parts([self._made(node, "call", "", [callee.parts[0], *arguments])])
        call = self._made(node, "call", "", [callee, *arguments])
        if call.callee.endswith("InlineSnapshot"):  # formatters indent these
            return call.with_parts(map(_dedented, call.parts))
        return call

    def _macro(self, node: Node) -> Term:
        name = self._field(node, "macro")
        call = self._with_tokens(node, self._made(node, "name", f"{name.text}!"))
        return self._made(node, "list", "", call.parts[1:]) if name.text == "vec" else call

    def _with_tokens(self, node: Node, callee: Term) -> Term:
        """Rust's grammar leaves a macro's arguments as tokens, so they are parsed once more."""
        tokens = node.named_children[-1]
        if tokens.type != "token_tree":
            value = self._field(node, "value")
            return callee if value is NOTHING else self._made(node, "call", "", [callee, value])
        inner = bytes(self._content[tokens.start_byte + 1 : tokens.end_byte - 1])
        lines_before = line_of(tokens) - 1 + self._lines_before
        for opening, closing in ((b"const _: T = [", b"\n];"), (b"const _: T = {", b"\n};")):
            content = opening + inner + closing
            root = parse.__wrapped__(self._path, content)
            if root and not root.has_error:
                reader = _Reader(self._path, content, lines_before, self._depth)
                read = reader._field(root.children[0], "value")
                arguments = read.parts if read.kind == "list" else [read]
                return self._made(node, "call", "", [callee, *arguments])
        return self._made(node, "call", "", [callee, *self.term(tokens).parts])

    def _keyword(self, node: Node) -> Term:
        name = text_of(_child(node, "name", "field"))
        return self._made(node, "keyword", name, [self._field(node, "value")])

    def _pair(self, node: Node) -> Term:
        key, value = self._field(node, "key"), self._field(node, "value")
        if key.kind in ("name", "string", "number") and self._language != "python":
            return self._made(node, "keyword", key.text, [value])
        return self._made(node, "pair", "", [key, value])

    def _record(self, node: Node) -> Term:
        items = self._terms(node.named_children)
        spelled_out = (
            Term("keyword", item.text, [item], item.line) if item.kind == "name" else item
            for item in items
        )
        return self._made(node, "record", "", spelled_out)

    def _composite(self, node: Node) -> Term:
        """Go's and Rust's `Type{...}`. The type of a slice or a map is left out."""
        named, body = self._field(node, "type", "name"), self._field(node, "body")
        if named.kind in ("name", "member"):
            return self._made(node, "call", "", [named, *body.parts])
        return self._made(node, "list", "", body.parts)

    def _assignment(self, node: Node) -> Term:
        target = _single(self._field(node, "left", "pattern", "name"))
        if node.type in ("var_spec", "const_spec"):
            names = self._terms(n for n in node.children_by_field_name("name") if n.is_named)
            target = _single(Term("list", "", names))
        value = _single(self._field(node, "right", "value"))
        sign = text_of(_child(node, "operator")).removesuffix("=")
        if sign:
            value = self._made(node, "operator", sign, [target, value])
        return self._made(node, "assign", "", [target, value])

    def _parameter(self, node: Node) -> Term:
        name = self.term(_child(node, "pattern", "name") or node.named_children[0])
        default = self._field(node, "value")
        return name if default is NOTHING else self._made(node, "assign", "", [name, default])

    def _go_parameters(self, node: Node) -> Term:
        names = (n for child in node.named_children for n in child.children_by_field_name("name"))
        return self._made(node, "list", "", self._terms(name for name in names if name.is_named))

    def _function(self, node: Node) -> Term:
        given = self._field(node, "parameters", "parameter", "superclasses")
        parameters = given.parts if given.kind in ("list", "nothing") else [given]
        name = text_of(_child(node, "name"))
        kind = "class" if node.type.startswith(("class", "mod_", "impl_")) else "function"
        parts = [Term("list"), Term("list", "", parameters), self.block(_child(node, "body"))]
        return self._made(node, kind, name, parts)

    def _if(self, node: Node) -> Term:
        otherwise = Term("block")
        for branch in reversed(node.children_by_field_name("alternative")):
            if branch.type != "elif_clause":
                otherwise = self.block(branch)
                continue
            parts = [self._field(branch, "condition"), self.block(_child(branch, "consequence"))]
            chained = self._made(branch, "if", "", [*parts, Term("block")])
            if otherwise.depth < MAX_DEPTH:
                otherwise = Term("block", "", [chained.with_parts([*parts, otherwise])])
            else:
                otherwise = Term("block", "", [chained, *otherwise.parts])
        parts = [self._field(node, "condition"), self.block(_child(node, "consequence")), otherwise]
        whole = self._made(node, "if", "", parts)
        first = self._field(node, "initializer")
        return whole if first is NOTHING else self._block_of(node, [first, whole])

    def _for(self, node: Node) -> Term:
        clause = next((c for c in node.named_children if c.type == "range_clause"), node)
        over = _child(clause, "right", "value")
        if over is None:
            return self._other(node)
        target = _single(self._field(clause, "left", "pattern"))
        body = self._block_of(node, [self._field(node, "body"), self._field(node, "alternative")])
        return self._made(node, "for", "", [target, self.term(over), body])

    def _import(self, node: Node) -> Term:
        """Formatters sort the names. What is imported from where is read elsewhere."""
        leaves = [term for term in self._other(node).walk() if not term.parts]
        named = (Term(leaf.kind, leaf.text) for leaf in leaves if leaf.kind != "word")
        return self._made(node, "import", "", sorted(named, key=lambda term: term.text))

    def _alias(self, node: Node) -> Term:
        value = self.term(node.named_children[0])
        return self._made(node, "assign", "", [self._field(node, "alias"), value])

    def _export(self, node: Node) -> Term:
        declaration = _child(node, "declaration")
        return self.term(declaration) if declaration else self._other(node)


def _child(node: Node, *fields: str) -> Node | None:
    for field in fields:
        if child := node.child_by_field_name(field):
            return child
    return None


def _single(term: Term) -> Term:
    """Go wraps even one value in a list, with no brackets."""
    if term.kind != "list" or len(term.parts) != 1:
        return term
    bare = term.source is None or term.source == term.parts[0].source
    return term.parts[0] if bare else term


def _decorated(term: Term, decorators: list[Term]) -> Term:
    if not decorators or term.kind not in ("function", "class"):
        return term
    return term.with_parts([Term("list", "", decorators), *term.parts[1:]])


def _dedented(term: Term) -> Term:
    if term.kind != "string":
        return term
    return Term("string", textwrap.dedent(term.text).strip(), (), term.line, term.source)


def _unescaped(text: str) -> str:
    def character(escape: re.Match[str]) -> str:
        code = escape[1]
        return chr(int(code[1:], 16)) if len(code) > 1 else _ESCAPED.get(code, escape[0])

    return _ESCAPE.sub(character, text)


_READERS: dict[str, Callable[[_Reader, Node], Term]] = {
    kind: reader
    for reader, kinds in {
        _Reader._wrapper: _WRAPPERS,
        _Reader._block: {k for k, common in _KINDS.items() if common == "block"}
        | {"decorated_definition"},
        _Reader._string: STRINGS,
        _Reader._number: _NUMBERS,
        _Reader._constant: _CONSTANTS,
        _Reader._regex: {"regex"},
        _Reader._operation: words(
            """comparison_operator boolean_operator binary_operator unary_operator not_operator
            binary_expression unary_expression"""
        ),
        _Reader._member: words(
            """attribute member_expression selector_expression field_expression qualified_type
            scoped_identifier scoped_type_identifier"""
        ),
        _Reader._call: words("call call_expression new_expression"),
        _Reader._macro: {"macro_invocation"},
        _Reader._keyword: words("keyword_argument field_initializer"),
        _Reader._pair: words("pair pair_pattern keyed_element"),
        _Reader._record: words("object object_pattern"),
        _Reader._composite: words("composite_literal struct_expression"),
        _Reader._assignment: words(
            """assignment assignment_expression assignment_statement augmented_assignment
            augmented_assignment_expression compound_assignment_expr short_var_declaration var_spec
            const_spec variable_declarator let_declaration const_item static_item named_expression
            assignment_pattern"""
        ),
        _Reader._parameter: words(
            """default_parameter typed_parameter typed_default_parameter required_parameter
            optional_parameter parameter"""
        ),
        _Reader._go_parameters: {"parameter_list"},
        _Reader._function: words(
            """function_definition lambda function_declaration function_expression arrow_function
            generator_function generator_function_declaration method_definition method_declaration
            func_literal function_item closure_expression class_definition class_declaration
            mod_item impl_item"""
        ),
        _Reader._if: words("if_statement if_expression"),
        _Reader._for: words("for_statement for_in_statement for_expression"),
        _Reader._import: {kind for kind, common in _KINDS.items() if common == "import"},
        _Reader._alias: {"as_pattern"},
        _Reader._export: {"export_statement"},
    }.items()
    for kind in kinds
}
