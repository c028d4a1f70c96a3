"""Reading what the preload wrote, which needs no Node."""

import json

import pytest

from elelem.proof.results import RunResults
from elelem.proof.runners import javascript
from elelem.proof.runners.probe import Probe, Watch

END = {"type": "end"}


def begin(rerun=None):
    return {"type": "begin", "runner": "jest", "rerun": rerun}


def ran(outcome):
    return {"type": "test", "test": {"id": "a", "outcome": outcome}}


def counted(*ranges):
    return {"type": "coverage", "scripts": [{"file": "lib.js", "ranges": ranges}]}


@pytest.fixture
def read(tmp_path):
    def read(*reports):
        probe = Probe("jest", tmp_path, tmp_path, Watch(lines={"lib.js": (1, 2, 3)}))
        javascript.prepare(probe)
        for number, report in enumerate(reports):
            lines = [r if isinstance(r, bytes) else json.dumps(r).encode() for r in report]
            (tmp_path / f"node-reports/{number}.jsonl").write_bytes(b"\n".join(lines))
        return javascript.read(probe)

    return read


def test_no_report_is_no_runner(read):
    assert read([], [ran("passed")]) == RunResults()


def test_a_damaged_report_gives_what_it_holds(read):
    results = read([begin(), b"\xff", b"[]", ran("odd"), ran("passed"), b'{"type": "en'])
    assert [test.outcome for test in results.tests] == ["passed"]
    assert results.unfinished == ("jest",)


@pytest.mark.parametrize(
    ("first", "repeats", "outcome"),
    [
        ("failed", ["failed", "passed"], "flaky"),
        ("failed", ["failed", "skipped"], "failed"),
        ("passed", ["failed", "passed"], "flaky"),
        ("passed", ["failed", "failed"], "passed"),
        ("skipped", ["failed", "passed"], "skipped"),
    ],
)
def test_what_reruns_make_of_an_outcome(read, first, repeats, outcome):
    results = read([begin(), ran(first), END], *([begin("alone"), ran(each)] for each in repeats))
    assert [test.outcome for test in results.tests] == [outcome]
    assert not results.unfinished


@pytest.mark.parametrize(
    ("other", "unrun"),
    [
        ([counted((0, 15, 1), (0, 15, 0))], {"lib.js": (3,)}),
        ([counted((0, 15, 1))], {"lib.js": ()}),
        ([counted((0, 99, 1))], {}),  # it was transformed
        ([], {}),  # it was not measured
    ],
)
def test_a_line_is_unrun_only_if_every_process_says_so(read, tmp_path, other, unrun):
    (tmp_path / "lib.js").write_text("a();\n// b\nc();\n")
    assert read([begin(), counted((0, 15, 1), (5, 15, 0))], [begin(), *other]).unrun == unrun
