"""What the fixed tests pass in, and what they may expect."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from elelem.proof.reading import syntax
from elelem.proof.reading.product import tree
from elelem.proof.reading.product.tree import Part
from elelem.proof.reading.product.values import Value, pieces, values_in_text
from elelem.proof.results import ReportedTest

_ASSERTION = re.compile(
    r"assert(Not)?(Almost|List|Dict|Tuple)?(Equals?|In|Regex)|assert_(eq|ne)|raises|warns"
    r"|(not)?(deep)?(strict)?equal|eql|to(Be|Equal|StrictEqual|Throw|Match|Contain)\w*"
    r"|errorf|fatalf|it|test|describe",
    re.IGNORECASE,
)
_EXPECTED_NAME = re.compile(r"want|expect", re.IGNORECASE)
_MOST_TESTS_APART = 40  # of a file. With more, the file counts as one example.


class Example:
    """The literals of one test, with those of the tables, fixtures and helpers that it names."""

    def __init__(self) -> None:
        self.inputs: set[Value] = set()  # all but those that are plainly only expected
        self.values: set[Value] = set()
        self.expected: set[Value] = set()  # all but those that are plainly only passed in
        self.names: set[str] = set()

    @cached_property
    def lowered_inputs(self) -> set[str]:
        return {value.lower() for value in self.inputs if isinstance(value, str)}

    @cached_property
    def input_text(self) -> str:
        return "\0".join(value for value in self.inputs if isinstance(value, str))

    @cached_property
    def inputs_by_pieces(self) -> dict[frozenset[Value], set[Value]]:
        found = defaultdict(set)
        for value in self.inputs:
            found[frozenset(pieces(value))].add(value)
        return dict(found)

    def add(self, value: Value, role: str = "either") -> None:
        forms = {value, value.strip()} if isinstance(value, str) else {value}
        self.values |= forms
        if role != "input":
            self.expected |= forms
        if role != "expected":
            self.inputs |= forms

    def add_code(self, top: Part) -> None:
        pending = [(top, "either")]
        while pending:
            part, role = pending.pop()
            if part.value is not None:
                self.add(part.value, role)
            elif tree.is_name(part):
                self.names.add(part.text)
            pending += _roles_below(part, role)


def _roles_below(part: Part, role: str) -> Iterator[tuple[Part, str]]:
    name = tree.called(part)
    if part.kind == "token_tree" and part.parent and part.position and part.is_in(("token_tree",)):
        name = tree.last_name(part.parent.children[part.position - 1])
    if name and _ASSERTION.fullmatch(name):
        role = "expected"
    elif name and role == "expected":
        # The call under test, or the making of what is expected.
        role = "either" if name[0].isupper() or _is_last(part) else "input"
    elif part.kind in tree.COMPARISONS and {"==", "!=", "===", "!=="}.intersection(part.tokens):
        role = "expected"
    elif part.kind in tree.FUNCTIONS or part.kind in tree.MEMBERS | tree.SUBSCRIPTS:
        role = "either"
    elif part.kind in tree.ASSIGNMENTS | tree.PAIRS and part.children:
        role = "expected" if _EXPECTED_NAME.match(tree.last_name(part.children[0])) else role
    return ((child, role) for child in part.children)


def _is_last(part: Part) -> bool:
    return part.following is None or part.position > 0


def examples(
    tests: Mapping[str, bytes], fixed: Sequence[ReportedTest], product: Collection[str]
) -> list[Example]:
    """`product` are the paths of which only the tests among the code count."""
    tops: dict[str, list[Part]] = {}
    stored = Example()
    for path, content in tests.items():
        root, inner_tests = tree.read(path, content)
        if root:
            is_product = path in product or (inner_tests and "tests/" not in path)
            tops[path] = inner_tests if is_product else [root, *inner_tests]
        elif path not in product and len(content) <= syntax.MAX_BYTES:
            for value in values_in_text(content.decode(errors="replace")):
                stored.add(value)

    definitions = _definitions(top for parts in tops.values() for top in parts)
    found = [_example(scope, definitions) for scope in _scopes(tops, fixed)]
    if stored.values:
        for example in found:
            stored.inputs |= example.inputs
            stored.names |= example.names
        found.append(stored)
    return found


def _scopes(tops: Mapping[str, list[Part]], fixed: Sequence[ReportedTest]) -> list[list[Part]]:
    """The code of each fixed test. Where one cannot be found, its whole file stands for it."""
    if not fixed:
        return list(tops.values())
    by_name = {path: _tests_by_name(parts) for path, parts in tops.items()}
    chosen: dict[str, dict[Part, None]] = defaultdict(dict)
    whole: set[str] = set()
    for file, names in dict.fromkeys((test.file, test.names) for test in fixed):
        paths = [file] if file in tops else list(tops)
        for name in reversed(names):
            if having := [path for path in paths if name in by_name[path]]:
                for path in having:
                    chosen[path].update(dict.fromkeys(by_name[path][name]))
                break
        else:
            whole.update(paths)
    whole.update(path for path, parts in chosen.items() if len(parts) > _MOST_TESTS_APART)
    apart = [[part] for path, parts in chosen.items() if path not in whole for part in parts]
    return [*apart, *(tops[path] for path in sorted(whole))]


def _tests_by_name(tops: list[Part]) -> dict[str, list[Part]]:
    found = defaultdict(list)
    for part in (part for top in tops for part in top.walk()):
        if name := _declared_name(part):
            found[name].append(_with_decorators(part))
        elif part.kind == "call_expression" and len(given := tree.arguments(part)) > 1:
            is_subtest = tree.called(part) == "Run"  # its inputs may lie in the test around it
            if isinstance(given[0].value, str) and not is_subtest:
                found[given[0].value].append(part)
        elif part.kind == "macro_invocation" and not part.function and tree.arguments(part):
            found[tree.last_name(tree.arguments(part)[0])].append(part)
    return found


def _declared_name(part: Part) -> str:
    return tree.last_name(part.child("name")) if part.kind in tree.FUNCTIONS else ""


def _with_decorators(function: Part) -> Part:
    is_decorated = function.is_in(("decorated_definition",))
    return function.parent if function.parent and is_decorated else function


def _definitions(tops: Iterable[Part]) -> dict[str, list[Part]]:
    """What tests can share: helpers, fixtures, and variables outside any one test."""
    found = defaultdict(list)
    for part in (part for top in tops for part in top.walk()):
        if name := _declared_name(part):
            found[name].append(_with_decorators(part))
        elif (pair := tree.assigned(part)) and _is_shared(part):
            found[tree.last_name(pair[0])].append(pair[1])
    return found


def _is_shared(assignment: Part) -> bool:
    function = assignment.function
    if not function or tree.function_name(function).lower().startswith("setup"):
        return True
    call = next((part for part in function.ancestors(2) if part.kind in tree.CALLS), None)
    return call is not None and tree.called(call).startswith(("describe", "suite", "before"))


def _example(scope: list[Part], definitions: Mapping[str, list[Part]]) -> Example:
    example = Example()
    followed: set[str] = set()
    for _ in range(3):
        for part in scope:
            example.add_code(part)
        names = example.names - followed
        followed |= names
        scope = [part for name in names for part in definitions.get(name, ())[:8]]
    return example
