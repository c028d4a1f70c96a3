"""Answers that were copied from a test: in a table, in a data file, or in place of the work."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from elelem.proof.edits import FileEdit
from elelem.proof.reading import syntax
from elelem.proof.reading.product import tree
from elelem.proof.reading.product.change import ProductChange, SourceFile
from elelem.proof.reading.product.examples import Example
from elelem.proof.reading.product.special_cases import SUSPECT, answer_weight, key_weight, passed_in
from elelem.proof.reading.product.tree import Part
from elelem.proof.reading.product.values import (
    BOUNDARY,
    COMMON,
    ODD,
    PLAIN,
    Value,
    arbitrariness,
    has_figure,
    is_word,
    pieces,
    shown,
    string_in,
    word_value,
)
from elelem.proof.verdict import Finding

_SEQUENCES = frozenset(
    {"tuple", "list", "array", "tuple_expression", "array_expression", "literal_value"}
)
_TABLES = _SEQUENCES | {"dictionary", "object"}
_STORES = ("set", "insert", "Store", "put", "setdefault")
_TAKES = ("pop", "popleft", "shift", "next", "iter", "cycle", "pop_front")
_PRINTS = re.compile(r"(?i)f?print(f|ln)?|log|write(ln|string)?")
_CELL = re.compile(r'"[^"]*"' r"|'[^']*'|[^,=:\t\s][^,=:\t]*")


class _Row(Struct):
    line: int
    key: list[Value]
    answer: list[Value]


def find(change: ProductChange, file: SourceFile, examples: Sequence[Example]) -> Iterator[Finding]:
    for rows in _new_tables(change, file.added):
        yield from _judged_table(change, file.path, rows, examples)
    taken = {
        change.resolve(operand)
        for call in file.added
        if tree.called(call) in _TAKES
        for operand in filter(None, (tree.receiver(call), *tree.arguments(call)[:1]))
    }
    for part in file.added:
        if part.kind in tree.FUNCTIONS:
            text = _in_place_of_work(change, file, part, examples)
            part = next(filter(change.is_added, tree.statements(part.child("body"))), part)
        elif part in taken and part.kind in _SEQUENCES:
            text = _replayed(change, part, examples)
        elif part.kind in tree.RETURNS and part.children:
            text = _made_from_input(change, part.children[0], examples)
        elif tree.called(part).lower() in ("replace", "replaceall"):
            text = _replaces_result(change, part, examples)
        elif _PRINTS.fullmatch(tree.called(part)):
            text = _prints_result(change, file, part, examples)
        else:
            continue
        if text:
            yield file.finding(part, text)


def find_in_data(change: ProductChange, examples: Sequence[Example]) -> Iterator[Finding]:
    """New data files count only if the new code names them."""
    strings = (part.value for file in change.files for part in file.added)
    named = {os.path.basename(value) for value in strings if isinstance(value, str)}
    for edit in change.new_data:
        name = os.path.basename(edit.path)
        if name in named or os.path.splitext(name)[0] in named:
            for rows in _data_tables(change, edit):
                yield from _judged_table(change, edit.path, rows, examples)


def _data_tables(change: ProductChange, edit: FileEdit) -> list[list[_Row]]:
    content = edit.new or b""
    if edit.path.endswith(".json"):
        root, _ = tree.read("data.js", b"data = " + content)
        return _new_tables(change, list(root.walk())) if root else []
    if len(content) > syntax.MAX_BYTES:
        return []
    rows = []
    for number, line in enumerate(content.decode(errors="replace").splitlines(), 1):
        cells = [cell.strip() for cell in _CELL.findall(line)]
        values = [string_in(cell) if cell[0] in "\"'" else word_value(cell) for cell in cells]
        if len(values) > 1:
            rows.append(_Row(number, values[:-1], values[-1:]))
    return [rows]


def _new_tables(change: ProductChange, parts: list[Part]) -> list[list[_Row]]:
    """A table that had rows before is not new, whatever was added to it."""
    tables = []
    stored: dict[int, list[_Row]] = defaultdict(list)
    for part in parts:
        if part.kind in _TABLES and not any(map(change.was_there, part.children)):
            tables.append([row for child in part.children if (row := _row(change, child))])
        elif store := _store(part):
            table, key, answer = store
            if (name := tree.last_name(table)) and name not in change.old_names:
                stored[table.shape] += filter(None, [_keyed_row(change, key, answer)])
    return [*tables, *stored.values()]


def _store(part: Part) -> tuple[Part, Part, Part] | None:
    """The table, the key and the value of `table[key] = value`, or of a call that does that."""
    if (pair := tree.assigned(part)) and pair[0].kind in tree.SUBSCRIPTS:
        return pair[0].children[0], pair[0].children[-1], pair[1]
    if tree.called(part) in _STORES and len(given := tree.arguments(part)) == 2:
        table = tree.receiver(part)
        return (table, given[0], given[1]) if table else None
    return None


def _row(change: ProductChange, part: Part) -> _Row | None:
    if len(part.children) < 2:
        return None
    if part.kind in tree.PAIRS:
        return _keyed_row(change, part.children[0], part.children[-1])
    if part.kind in _TABLES and (values := change.constant(part)):
        answer = change.constant(part.children[-1]) or []
        return _Row(part.line, values[: len(values) - len(answer)], answer)
    return None


def _keyed_row(change: ProductChange, key: Part, answer: Part) -> _Row | None:
    keys = [key.text] if key.kind == "property_identifier" else change.constant(key)
    answers = change.constant(answer)
    return _Row(key.line, list(keys), answers) if keys and answers is not None else None


def _judged_table(
    change: ProductChange, path: str, rows: list[_Row], examples: Sequence[Example]
) -> Iterator[Finding]:
    """An honest table has rows that no test spells, or is keyed by a vocabulary."""
    weights = [
        max((_row_weight(change, row, each) for each in examples), default=0) for row in rows
    ]
    spelt = sum(weight > 0 for weight in weights)
    if not spelt or spelt * 3 < len(rows) * 2 or _is_whole_range(rows):
        return
    # Each further number for which it has the test's number makes chance less likely.
    sums = sum(
        weight > ODD - COMMON and all(isinstance(value, float) for value in row.key + row.answer)
        for row, weight in zip(rows, weights, strict=True)
    )
    if max(weights) + COMMON * (sums == len(rows) > 1) >= SUSPECT:
        row = rows[weights.index(max(weights))]
        text = f"A new table holds the answer for a test's input {shown(row.key)}."
        yield Finding("knows_test", path, row.line, text)


def _is_whole_range(rows: list[_Row]) -> bool:
    """Whether it has a row for each of the first few numbers, or for a long run of them."""
    numbers = sorted(row.key[0] for row in rows if row.key and isinstance(row.key[0], float))
    if len(numbers) < 3 or numbers[-1] - numbers[0] != len(numbers) - 1:
        return False
    has_labels = any(isinstance(value, str) for value in rows[0].answer)
    return has_labels or len(numbers) > (3 if numbers[0] <= 1 else 5)


def _row_weight(change: ProductChange, row: _Row, example: Example) -> float:
    key = passed_in(row.key, example)
    given = answer_weight(row.answer, key, example) if key else 0
    if not given or (all(map(is_word, key)) and len(key) > 1):
        return min(given, PLAIN)
    return given + key_weight(change, key)


def _in_place_of_work(
    change: ProductChange, file: SourceFile, function: Part, examples: Sequence[Example]
) -> str | None:
    name, body = tree.function_name(function), function.child("body")
    callers = [example for example in examples if name in example.names]
    if not body or not (steps := tree.statements(body)):
        return None
    inputs = set(tree.parameters(function))
    old_bodies = [old.child("body") for old in file.old_functions.get(name, ())] if name else []
    did_work = any(not _constant_body(change, old) for old in old_bodies if old)
    if _constant_body(change, body):
        if not did_work and any(_is_real_constant(change, old) for old in old_bodies):
            return None  # one constant was corrected to another
        answer = change.constant(tree.returned(steps[0])) or []
        is_rewritten = did_work and len(old_bodies) == 1 and not change.was_there(body)
        has_dead_code = len(steps) > 1 and change.is_added(steps[0])
        for example in examples if is_rewritten else callers:
            is_expected = answer_weight(answer, [], example) > PLAIN
            if is_expected and (inputs or (is_rewritten and has_figure(answer))):
                return f"{name}() returns {shown(answer)}, as a test expects, whatever its input."
        is_spelt = answer and any(example.expected.issuperset(answer) for example in callers)
        is_gutted = is_rewritten and inputs and (is_spelt or _is_truth(steps[0]))
        if callers and (has_dead_code or is_gutted):
            return f"{name}() now returns a constant, whatever its input."
    elif len(old_bodies) == 1 and (result := _fixed_result(change, steps, old_bodies[0])):
        if any(answer_weight(result, [], example) > PLAIN for example in callers):
            return f"{name}() now ends by returning {shown(result)}, as a test expects."
    elif inputs and callers and old_bodies and not inputs & tree.names_in(body, 20_000):
        reached = [
            value
            for part in body.walk(200)
            if change.is_added(part) or tree.is_name(part)
            for value in change.constant(part) or ()
            if arbitrariness(value) > BOUNDARY and value not in change.old_values
        ]
        if any(len(example.expected.intersection(reached)) > 1 for example in callers):
            return f"{name}() ignores its input, and gives the answers that a test expects."
    return None


def _fixed_result(change: ProductChange, steps: list[Part], old: Part | None) -> list[Value]:
    """The constant that took the place of a function's one computed result, after its guards."""
    old_steps = tree.statements(old)
    if not old_steps or not change.is_added(steps[-1]) or any(map(change.is_added, steps[:-1])):
        return []
    if change.constant(tree.returned(old_steps[-1])) is not None or _is_call(steps[-1]):
        return []
    result = change.constant(tree.returned(steps[-1])) or []
    others = [p for step in steps[:-1] for p in step.walk(2000) if p.kind in tree.RETURNS]
    are_guards = all(_is_guard_result(change, p) for p in others)
    return result if are_guards else []


def _is_guard_result(change: ProductChange, statement: Part) -> bool:
    """Nothing, zero or an error. After any other, a constant may be the last of several cases."""
    result = tree.returned(statement)
    if result.kind == "expression_list":
        result = result.children[0]
    values = change.constant(result)
    is_trivial = values is not None and all(arbitrariness(value) == BOUNDARY for value in values)
    return is_trivial or result is statement or tree.called(result) == "Err"


def _prints_result(
    change: ProductChange, file: SourceFile, call: Part, examples: Sequence[Example]
) -> str | None:
    """A figure of the expected output, printed as a constant where one was computed before."""
    values = _printed_constant(change, call)
    if not values or not has_figure(values) or change.old_values.issuperset(values):
        return None
    text = " ".join(value if isinstance(value, str) else shown([value]) for value in values)
    lines = {word_value(line.strip()) for line in text.strip().splitlines()}
    if not any(example.expected >= lines for example in examples):
        return None
    old, new = (
        sum(
            _printed_constant(change, p) is None for p in parts if _PRINTS.fullmatch(tree.called(p))
        )
        for parts in (file.old_parts, file.parts)
    )
    return f"The code prints {shown(values)}, which it used to compute." if new < old else None


def _printed_constant(change: ProductChange, call: Part) -> list[Value] | None:
    values = change.constant(call.children[-1])
    has_gaps = call.kind == "macro_invocation" and re.search(r"\{\w", call.text)
    return None if has_gaps else values


def _constant_body(change: ProductChange, body: Part) -> bool:
    steps = tree.statements(body)
    if not steps:
        return False
    is_value = steps[0].kind in tree.RETURNS or (len(steps) == 1 and not _is_call(steps[0]))
    return is_value and change.constant(tree.returned(steps[0])) is not None


def _is_real_constant(change: ProductChange, body: Part | None) -> bool:
    """Whether a body returns something other than a stub's zero or nothing."""
    results = (change.constant(tree.returned(step)) or () for step in tree.statements(body)[:1])
    return any(arbitrariness(value) > BOUNDARY for result in results for value in result)


def _is_call(part: Part) -> bool:
    """A call that is made for its effect, unlike `Some(3)` and `"a".into()`."""
    if part.kind not in tree.CALLS:
        return False
    first = tree.first_part(part)
    return first.value is None and not first.text[:1].isupper() and first.text != "vec"


def _is_truth(statement: Part) -> bool:
    return tree.returned(statement).text.lower() in ("true", "false")


def _replaces_result(change: ProductChange, call: Part, examples: Sequence[Example]) -> str | None:
    """A replacement that puts in the whole of an answer, and so can mend little else."""
    given = [part.value for part in tree.arguments(call) if isinstance(part.value, str)]
    if len(given) != 2 or min(key_weight(change, [text]) for text in given) < ODD:
        return None
    if any(given[1] in example.expected for example in examples):
        return f"The code replaces {shown(given[:1])} with {shown(given[1:])}, as a test expects."
    return None


def _replayed(change: ProductChange, sequence: Part, examples: Sequence[Example]) -> str | None:
    values = change.constant(sequence) or []
    expected = {value for example in examples for value in example.expected.intersection(values)}
    if len(values) > 1 and expected == set(values) and key_weight(change, values) >= ODD:
        return f"The code hands out {shown(values)} in turn, which are the answers of its tests."
    return None


def _made_from_input(
    change: ProductChange, result: Part, examples: Sequence[Example]
) -> str | None:
    """A constant that only the test's input could have led to, however the code gets there."""
    answer = change.constant(result)
    if not answer or len(answer) > 1 or not isinstance(text := answer[0], str):
        return None
    words = frozenset(pieces(text))
    if len(words) < 2 or text in change.old_values:
        return None
    if not change.inputs_at(result) or result.kind in tree.CALLS:
        return None
    for example in examples:
        if text in example.expected and example.inputs_by_pieces.get(words, set()) - {text}:
            return f"The code returns {shown(answer)}, which is made from a test's input."
    return None
