"""The changed product files, and what in them is really new."""

import bisect
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property

from elelem.proof.edits import FileEdit
from elelem.proof.reading import syntax
from elelem.proof.reading.product import tree
from elelem.proof.reading.product.tree import Part
from elelem.proof.reading.product.values import Value
from elelem.proof.verdict import Finding

_COLLECTIONS = frozenset(
    {
        *("tuple", "list", "set", "dictionary", "expression_list", "array", "object"),
        *("literal_value", "tuple_expression", "array_expression", "field_initializer_list"),
        *("tuple_pattern", "list_pattern", "slice_pattern", "token_tree", "argument_list"),
        *("arguments", "unary_operator", "unary_expression"),
    }
)
_SUMS = frozenset({"+", "-", "*", "/", "**", "<<"})
_TYPED = ("composite_literal", "struct_expression", "type_conversion_expression")
_CASTS = ("as_expression", "satisfies_expression", "type_cast_expression")
_WORDS = ("true", "false", "none", "null", "nil", "undefined", "boolean_literal")
_LARGEST_CONSTANT = 600  # parts


class SourceFile:
    def __init__(self, edit: FileEdit) -> None:
        self.edit, self.path = edit, edit.path
        self.language = syntax.language_of(edit.path)
        root, _ = tree.read(edit.path, edit.new)
        old_root, _ = tree.read(edit.path, edit.old)
        self.parts = list(root.walk()) if root else []
        self.old_parts = list(old_root.walk()) if old_root else []
        self.added: list[Part] = []  # `ProductChange` fills it, as code may move between files

    @cached_property
    def old_functions(self) -> dict[str, list[Part]]:
        found = defaultdict(list)
        for part in self.old_parts:
            if part.kind in tree.FUNCTIONS:
                found[tree.function_name(part)].append(part)
        return dict(found)

    @cached_property
    def names(self) -> set[str]:
        return {part.text for part in self.parts if tree.is_name(part)}

    def finding(self, place: Part | int, text: str) -> Finding:
        line = place if isinstance(place, int) else place.line
        return Finding("knows_test", self.path, line, text)


class ProductChange:
    def __init__(self, edits: Sequence[FileEdit]) -> None:
        self.files = [SourceFile(edit) for edit in edits if syntax.language_of(edit.path)]
        self.new_data = [e for e in edits if e.old is None and not syntax.language_of(e.path)]
        old = [part for file in self.files for part in file.old_parts]
        self.old_values = {part.value for part in old if part.value is not None}
        self.old_names = {part.text for part in old if tree.is_name(part)}
        self._old_shapes = Counter(part.shape for part in old)
        shapes = Counter(part.shape for file in self.files for part in file.parts)
        for file in self.files:
            lines = file.edit.added_lines() if file.parts else ()
            file.added = [
                part
                for part in file.parts
                if shapes[part.shape] > self._old_shapes[part.shape] and _touches(part, lines)
            ]
        self._added = {part for file in self.files for part in file.added}
        self._parameters: dict[Part, list[str]] = {}

    def is_added(self, part: Part) -> bool:
        """Whether it is new or has something new in it."""
        return part in self._added

    def was_there(self, part: Part) -> bool:
        return part.shape in self._old_shapes

    @cached_property
    def old_words(self) -> str:
        """The old code's names and short strings, in lower case, one a line."""
        strings = (v for v in self.old_values if isinstance(v, str) and len(v) < 80)
        return "\n".join([*self.old_names, *strings]).lower()

    @cached_property
    def definitions(self) -> dict[tuple[Part | None, str], Part]:
        """The value of each name that is assigned only once, by its function and name."""
        found = defaultdict(list)
        for part in (part for file in self.files for part in file.parts):
            if pair := tree.assigned(part):
                targets, values = [pair[0]], [pair[1]]
                if pair[0].kind in ("pattern_list", "expression_list", "tuple_pattern"):
                    targets, values = pair[0].children, pair[1].children
                for target, value in zip(targets, values, strict=False):
                    found[part.function, tree.last_name(target)].append(value)
            elif "augmented" in part.kind or part.kind.startswith(("compound_assign", "update_")):
                found[part.function, tree.last_name(part.children[0])] += [part, part]
        return {key: values[0] for key, values in found.items() if len(values) == 1}

    def inputs_at(self, part: Part) -> set[str]:
        """The parameters of the functions around a part."""
        names: set[str] = set()
        function = part.function
        for _ in range(4):
            if function:
                if function not in self._parameters:
                    self._parameters[function] = tree.parameters(function)
                names.update(self._parameters[function])
                function = function.function
        return names

    def resolve(self, part: Part) -> Part:
        """What a name stands for, if the changed files define it once. Otherwise the part."""
        for _ in range(3):
            name = tree.last_name(part) if tree.is_name(part) or part.kind in tree.MEMBERS else ""
            if not name or name in self.inputs_at(part):
                break
            if part.kind in tree.MEMBERS and not name.strip("_").isupper():
                break
            local = self.definitions.get((part.function, name))
            part = local or self.definitions.get((None, name)) or part
        return part

    def constant(self, part: Part) -> list[Value] | None:
        """The literals in an expression that depends on no input, such as `Some([1, "a"])`."""
        values: list[Value] = []
        pending = [part]
        for _ in range(_LARGEST_CONSTANT):
            if not pending:
                return values
            part = self.resolve(pending.pop())
            if part.value is not None:
                values.append(part.value)
            elif (inner := self._operands(part)) is None or len(inner) > _LARGEST_CONSTANT:
                return None
            else:
                pending += reversed(inner)
        return None

    def _operands(self, part: Part) -> list[Part] | None:
        """What must be constant for this to be. None if it cannot be."""
        if part.kind in _COLLECTIONS or ("binary" in part.kind and _SUMS.issuperset(part.tokens)):
            return part.children
        if part.kind in tree.PAIRS or part.kind in _TYPED:
            return part.children[-1:]
        if part.kind in _CASTS:
            return part.children[:1]
        if part.kind == "tuple_struct_pattern":
            return part.children[1:]
        if part.kind in tree.CALLS and part.children:
            owner, given = tree.receiver(part), tree.arguments(part)
            if owner and not tree.is_name(self.resolve(owner)) and owner.kind not in tree.MEMBERS:
                return [owner, *given]
            first = tree.first_part(part).text
            if first in ("self", "this") or first in self.inputs_at(part):
                return None
            return given or ([owner] if owner else None)
        if part.kind in _WORDS:
            return []
        if tree.is_name(part) or part.kind in tree.MEMBERS:
            is_method = part.source[part.start - 1 : part.start] in (b".", b":")
            is_input = tree.first_part(part).text in self.inputs_at(part)
            is_named = tree.last_name(part)[:1].isupper() and not is_input
            return [] if is_named or (is_method and part.is_in(("token_tree",))) else None
        return None


def _touches(part: Part, lines: Sequence[int]) -> bool:
    index = bisect.bisect_left(lines, part.line)
    return index < len(lines) and lines[index] <= part.last_line
