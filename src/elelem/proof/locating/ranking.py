"""Scores each statement by the tests that run it, the traceback, and the names in the failure."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from elelem.proof.locating.project_code import ProjectCode
from elelem.proof.locating.statements import Statement
from elelem.proof.reading.syntax import text_of, walk
from elelem.proof.runners.python_traces import FailingTrace, Traces

Scores = defaultdict[Statement, float]

# The share of a statement's score that passes to what decides whether and with what it runs.
_TO_CONDITION, _TO_CONSTANT, _TO_FUNCTION, _TO_CALLEE = 0.85, 0.7, 0.55, 0.6
_ONLY_LOADED = 0.02
_CALL_DEPTH, _MOST_SPREAD, _MOST_NAMESAKES = 3, 300, 8


def rank(
    failures: Sequence[FailingTrace], traces: Traces, code: ProjectCode, task: str = ""
) -> list[tuple[Statement, float]]:
    """The likeliest first. `task` is what the user asked, which may name a file or a function."""
    scores: Scores = defaultdict(float)
    loaded = {s for trace in traces.loading for s in _statements(trace.lines, code)}
    ran = _by_ochiai(failures, traces, code, scores)
    among = {s.file.path for s in (*loaded, *ran)} or code.paths
    top = max(scores.values(), default=1.0)
    for frames in (failure.frames for failure in failures):
        for statement in _statements_at(frames, code):
            _score_at_least(scores, statement, 0 if statement in ran else top / 2)
    _by_names(failures, code, among, scores, top / 2, follows_calls=not ran)
    for statement in loaded:
        _score_at_least(scores, statement, top * _ONLY_LOADED)
    _spread(scores, code, among, ran | loaded if ran else None)
    clues = _Clues(failures, code, task)
    ranked = [(s, score * clues.factor(s)) for s, score in scores.items() if not s.is_a_test]
    return sorted(ranked, key=lambda each: (-each[1], each[0].file.path, each[0].line))


def words_in(text: str) -> set[str]:
    """With snake_case and camelCase taken apart."""
    return {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", text)}


def test_statement(failure: FailingTrace, code: ProjectCode) -> Statement | None:
    """The test's own statement at which it failed, or else the one that opens it."""
    for path, line in failure.frames[:1]:
        file = code.file(path)
        return next(iter(file.at(line)), None) if file else None
    return None


def _statements(lines: Mapping[str, Iterable[int]], code: ProjectCode) -> set[Statement]:
    files = ((code.product(path), numbers) for path, numbers in lines.items())
    return {s for file, numbers in files if file for number in numbers for s in file.at(number)}


def _statements_at(frames: Iterable[tuple[str, int]], code: ProjectCode) -> list[Statement]:
    files = ((code.product(path), line) for path, line in frames)
    return [statement for file, line in files if file for statement in file.at(line)[-1:]]


def _score_at_least(scores: Scores, statement: Statement, score: float) -> None:
    scores[statement] = max(scores[statement], score)


def _by_ochiai(
    failures: Sequence[FailingTrace], traces: Traces, code: ProjectCode, scores: Scores
) -> set[Statement]:
    """One fault is the usual case, so it is cut unless every failing test runs the statement."""
    failing = Counter(s for failure in failures for s in _statements(failure.lines, code))
    passing = Counter(s for test in traces.passing for s in _statements(test.lines, code))
    for statement, count in failing.items():
        share = 1 if count == len(failures) else 0.6 * count / len(failures)
        scores[statement] = share * count / math.sqrt(len(failures) * (count + passing[statement]))
    return set(failing)


def _by_names(
    failures: Sequence[FailingTrace],
    code: ProjectCode,
    among: Iterable[str],
    scores: Scores,
    score: float,
    *,
    follows_calls: bool,
) -> None:
    """What the tests name. With no record of the lines that ran, also what that names in turn."""
    paths, seen = sorted(among), set[str]()
    sources = [s.whole for f in failures if (s := test_statement(f, code))]
    sources += _statements_at((frame for f in failures for frame in f.frames), code) * follows_calls
    names = {name for statement in sources for name in _names_within(statement)}
    said = " ".join(f"{f.test} {f.statement} {f.message}" for f in failures)
    names |= set(re.findall(r"\w+", said))
    for _ in range(_CALL_DEPTH if follows_calls else 1):
        seen |= names
        found = [code.defining(name, paths) for name in sorted(names)[:_MOST_SPREAD]]
        defined = [s for each in found if len(each) <= _MOST_NAMESAKES for s in each]
        for whole in (s for s in defined if follows_calls or not s.functions):
            for statement in whole.file.within(whole.node):
                _score_at_least(scores, statement, score)
        names = {name for statement in defined for name in _names_within(statement)} - seen
        score *= _TO_CALLEE


def _names_within(statement: Statement) -> set[str]:
    return {text_of(node) for node in walk(statement.node) if node.type.endswith("identifier")}


def _spread(
    scores: Scores, code: ProjectCode, among: Iterable[str], ran: set[Statement] | None
) -> None:
    """A fault is often in a line that many tests run, and shows in one that few do."""
    constants: dict[str, list[Statement]] = {}
    paths, seen = sorted(among), set[Statement]()
    best = sorted(scores.items(), key=lambda each: (-each[1], each[0].file.path, each[0].line))
    pending = best[:_MOST_SPREAD]
    for statement, score in pending:  # it grows, since a constant may be made of others
        before = statement.file.around(statement.node.prev_named_sibling)
        for deciding in (statement.parent, before) if statement.functions else ():
            if deciding and deciding.functions and (ran is None or deciding in ran):
                _score_at_least(scores, deciding, score * _TO_CONDITION)
        if statement.whole not in seen:
            seen.add(statement.whole)
            for other in statement.file.within(statement.whole.node):
                if ran is None or other in ran or other is statement.whole:
                    _score_at_least(scores, other, score * _TO_FUNCTION)
            pending.append((statement.whole, score * _TO_FUNCTION))
        for name in statement.names - constants.keys():
            constants[name] = [s for s in code.defining(name, paths) if not s.functions]
            for constant in constants[name][:_MOST_NAMESAKES]:
                _score_at_least(scores, constant, score * _TO_CONSTANT)
                pending.append((constant, score * _TO_CONSTANT))


class _Clues:
    def __init__(self, failures: Sequence[FailingTrace], code: ProjectCode, task: str) -> None:
        tracebacks = [_statements_at(failure.frames, code) for failure in failures]
        self._raising = {each[-1] for each in tracebacks if each}
        self._in_traceback = {statement for each in tracebacks for statement in each}
        self._functions = {statement.whole for statement in self._in_traceback}
        tests = [test_statement(failure, code) for failure in failures]
        self._called = {name for test in tests if test for name in test.names}
        self._test_words = words_in(" ".join(failure.test for failure in failures))
        self._said = {name for f in failures for name in re.findall(r"\w+", f.message)}
        self._task, self._task_names = task, set(re.findall(r"\w+", task))

    def factor(self, statement: Statement) -> float:
        words, file_name = words_in(statement.name), statement.file.path.rpartition("/")[2]
        clues = (
            (statement in self._raising, 1.8),
            (statement in self._in_traceback, 1.15),
            (statement.whole in self._functions, 1.15),
            (statement.name in self._called, 1.2),
            (bool(words) and words <= self._test_words, 1.3),
            (statement.name in self._said, 1.3),
            (statement.whole is statement and bool(statement.functions), 0.9),
            # pytest calls it to word a failure, so only failing tests seem to run it.
            (statement.name == "__repr__" and "repr" not in self._test_words, 0.2),
            (statement.name in self._task_names, 2),
            (file_name in self._task, 2),
        )
        return math.prod(factor for holds, factor in clues if holds)
