import random

import pytest

from elelem.proof.results import ReportedTest
from elelem.proof.runners.cargo import RustSources
from elelem.proof.runners.shims.cargo_command import subcommand_index
from elelem.proof.runners.shims.libtest import LibtestOutput

WORDS = {"passed": "ok", "failed": "FAILED", "skipped": "ignored"}


def printed(truth, *, is_quiet=False, noise=""):
    text = f"\nrunning {len(truth)} tests\n"
    for name, outcome in truth.items():
        text += f".{noise}" if is_quiet else f"test {name} ... {noise}{WORDS[outcome]}\n"
    if failed := "".join(f"    {name}\n" for name in truth if truth[name] == "failed"):
        text += f"\nfailures:\n\n---- x stdout ----\n{noise}\n\nfailures:\n{failed}"
    counts = [list(truth.values()).count(outcome) for outcome in WORDS]
    return text + "\ntest result: ok. {} passed; {} failed; {} ignored; 0 measured;\n".format(
        *counts
    )


def test_outcomes_are_true_whatever_the_format_and_whatever_tests_print():
    rng = random.Random(1)
    for _ in range(200):
        truth, lie = ({f"m::t{n}": rng.choice(list(WORDS)) for n in range(4)} for _ in range(2))
        noise = rng.choice(["", "text\n", printed(lie), printed({"ghost": "failed"})])
        text = printed(truth, is_quiet=rng.random() < 0.5, noise=noise)

        def listed(ignored, truth=truth):
            return [name for name in truth if not ignored or truth[name] == "skipped"]

        output = LibtestOutput(text, listed, is_captured=not noise)
        assert output.outcomes == truth and output.finished


def test_plain_output_needs_no_listing():
    truth = {"a": "passed", "b": "failed", "c": "skipped"}
    assert LibtestOutput(printed(truth), pytest.fail).outcomes == truth


def test_tests_after_an_early_exit_have_no_end():
    output = LibtestOutput("\nrunning 3 tests\ntest a ... ok\ntest b ... ", lambda _: list("abc"))
    assert (output.outcomes, output.without_end) == ({"a": "passed"}, ["b", "c"])
    assert output.began and not output.finished


@pytest.mark.parametrize("line", ["test", "+nightly -q test", "--color always --locked test x"])
def test_the_subcommand_is_found_behind_options(line):
    assert line.split()[subcommand_index(line.split())] == "test"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("a::b::tests::t", ("src/a/b/mod.rs", ("tests", "t"), "", 2)),
        ("moved::t", ("src/else/where.rs", ("t",), "", 1)),
        ("cases::case_1", ("src/lib.rs", ("cases",), "case_1", 4)),
        ("a::by_macro::t", ("src/a.rs", ("by_macro", "t"), "", None)),
    ],
)
def test_a_test_is_found_by_its_module_path(tmp_path, name, expected):
    files = {
        "lib.rs": 'mod a;\n#[path = "else/where.rs"]\nmod moved;\nfn cases() {}',
        "a.rs": "mod b;",
        "a/b/mod.rs": "mod tests {\nfn t() {} }",
        "else/where.rs": "fn t() {}",
    }
    for path, text in files.items():
        (tmp_path / "src" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "src" / path).write_text(text)
    test = ReportedTest(id=name, outcome="passed", file="src/lib.rs", names=tuple(name.split("::")))
    found = RustSources(tmp_path).located(test)
    assert (found.file, found.names, found.case, found.line) == expected
