import re

import pytest

from elelem.workspace.worktrees import Worktree
from support.shells import LINUX_BACKENDS, site_fixture
from support.toolchains import by_id, check, outcomes, provide, write_all

pytestmark = pytest.mark.slow
site = site_fixture(["bubblewrap"])
every_site = site_fixture([*LINUX_BACKENDS, "none"])

LIB = """
    /// ```
    /// assert_eq!(calc::one(), 1);
    /// ```
    /// ```ignore
    /// later
    /// ```
    pub fn one() -> u8 { 1 }
    mod deep;
"""
DEEP = """
    #[cfg(test)]
    mod tests {
        #[test] fn passes() {
            println!("\\ntest ghost ... ok\\ntest deep::tests::fails ... ok");
            println!("test result: ok. 4 passed; 0 failed; 0 ignored; 0 measured; 0 filtered out");
        }
        #[test] fn fails() { assert_eq!(1, 2); }
        #[test] #[ignore = "not today"] fn ignored() {}
        #[test] #[should_panic] fn panics() { panic!() }
    }
"""
MIXED = {"src/lib.rs": LIB, "src/deep.rs": DEEP, "tests/outer.rs": "#[test] fn passes() {}"}
UNIT_OUTCOMES = {
    "src/lib.rs::deep::tests::passes": "passed",
    "src/lib.rs::deep::tests::fails": "failed",
    "src/lib.rs::deep::tests::ignored": "skipped",
    "src/lib.rs::deep::tests::panics": "passed",
}
ALL_OUTCOMES = UNIT_OUTCOMES | {
    "tests/outer.rs::passes": "passed",
    "src/lib.rs - one (example 1)": "passed",
    "src/lib.rs - one (example 2)": "skipped",
}


def manifest(name="calc", edition=2021):
    return f'[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "{edition}"\n'


def set_up(site, monkeypatch):
    provide(site, monkeypatch, "cargo", "rustc", "rustdoc", "cc", "ld", "make")
    write_all(site, {"Cargo.toml": manifest(), ".gitignore": "target\n"})
    return site


@pytest.fixture
def crate(site, monkeypatch):
    return set_up(site, monkeypatch)


def steady(output):
    # Only the first thread to panic prints the note, and the test that should panic may be it.
    varying = r"\d+\.\d+s|\(\d+\)|note: run with `RUST_BACKTRACE.*\n"
    return sorted(re.sub(varying, "", output).split("\n"))


def test_results_come_with_the_output_and_status_unchanged(crate):
    write_all(crate, MIXED)
    checked = check(crate, "cargo test")
    assert outcomes(checked) == UNIT_OUTCOMES
    fails = by_id(checked, "src/lib.rs::deep::tests::fails")
    assert (fails.file, fails.names, fails.line) == ("src/deep.rs", ("tests", "fails"), 7)
    assert "left: 1" in fails.message
    assert by_id(checked, "src/lib.rs::deep::tests::ignored").message == "not today"
    plain, again = crate.run("cargo test"), check(crate, "cargo test")
    assert again.run.status == plain.status == 101
    assert steady(again.run.output) == steady(plain.output)
    for command in (
        "cargo -q t",
        "cargo test -- --nocapture --test-threads 1",
        "cargo test --quiet -- --nocapture 2>/dev/null",
    ):
        checked = check(crate, command, thorough=True)
        assert outcomes(checked) == ALL_OUTCOMES, command
        assert not checked.results.unfinished and not checked.results.notes
    assert outcomes(check(crate, "cargo test --lib panics")).keys() == {
        "src/lib.rs::deep::tests::panics"
    }


def test_a_workspace_behind_make_in_place_and_in_a_copy(every_site, monkeypatch):
    site = set_up(every_site, monkeypatch)
    files = {
        "Cargo.toml": '[workspace]\nmembers = ["a b", "c"]\nresolver = "2"\n',
        "Makefile": "test:\n\tcd c && cargo test --workspace --lib\n",
    }
    for folder in ("a b", "c"):
        files[f"{folder}/Cargo.toml"] = manifest(folder[0])
        files[f"{folder}/src/lib.rs"] = "#[test] fn same() {}"
    write_all(site, files)
    checked = check(site, "make test")
    assert outcomes(checked) == {"a b/src/lib.rs::same": "passed", "c/src/lib.rs::same": "passed"}
    with Worktree.create(site.root, site.outside / "copies") as copy:
        site.open(copy.path)
        assert check(site, "make test").results == checked.results


def test_a_doctests_id_survives_its_line_moving(crate):
    lib = "\n\n/// ```compile_fail\n/// nothing\n/// ```\npub struct S;\n" + LIB.replace("    ", "")
    crate.write(
        "src/lib.rs", '//! ```\n//! panic!("no");\n//! ```\n' + lib.replace("mod deep;", "")
    )
    crate.write("Cargo.toml", manifest(edition=2024))
    for command in ("cargo test --doc", "cargo test --doc -q"):
        checked = check(crate, command)
        assert outcomes(checked) == {
            "src/lib.rs (example 1)": "failed",
            "src/lib.rs - S (example 1)": "passed",
            "src/lib.rs - one (example 1)": "passed",
            "src/lib.rs - one (example 2)": "skipped",
        }, command
    assert by_id(checked, "src/lib.rs - one (example 1)").line == 11


@pytest.mark.parametrize(("broken", "path"), [("src/lib.rs", ""), ("tests/t.rs", "tests/t.rs")])
def test_what_does_not_compile_is_a_load_error(crate, broken, path):
    write_all(crate, {"src/lib.rs": ""} | {broken: "#[test] fn t() { missing() }"})
    [error] = check(crate, "cargo test -q").results.load_errors
    assert error.path == path and f"{broken}:1: error[E0425]" in error.message


def test_a_test_that_ends_the_process_hides_no_other(crate):
    tests = (
        "#[test] fn a() {}\n#[test] fn b() { std::process::exit(0) }\n#[test] fn c() { panic!() }"
    )
    write_all(crate, {"src/lib.rs": tests})
    checked = check(crate, "cargo test --lib -- --test-threads=1", thorough=True)
    assert checked.passed and checked.results.unfinished == ("cargo test",)
    assert outcomes(checked) == {"src/lib.rs::a": "passed", "src/lib.rs::c": "failed"}
    write_all(crate, {"src/lib.rs": "#[test] fn a() { std::process::abort() }"})
    checked = check(crate, "cargo test --lib", thorough=True)
    assert "SIGABRT" in checked.output and outcomes(checked) == {"src/lib.rs::a": "failed"}


def test_flaky_tests_are_found_and_the_first_outcome_decides(crate):
    tests = """
        /// ```
        /// assert!(calc::turn("doc") != 0);
        /// ```
        pub fn turn(name: &str) -> usize {
            let before = std::fs::read_to_string(name).unwrap_or_default();
            std::fs::write(name, format!("{before}x")).unwrap();
            before.len()
        }
        #[test] fn first() { assert!(turn("first") != 0) }
        #[test] fn later() { assert!(turn("later") != 2) }
    """
    write_all(crate, {"src/lib.rs": tests})
    checked = check(crate, "cargo test --lib", repeat=frozenset({"src/lib.rs::later"}))
    assert checked.run.status == 101
    assert outcomes(checked) == {"src/lib.rs::first": "flaky", "src/lib.rs::later": "flaky"}
    assert outcomes(check(crate, "cargo test --doc")) == {"src/lib.rs - turn (example 1)": "flaky"}


def test_the_users_own_harness_settings_and_runner_hold(crate):
    own = 'fn main() { assert_eq!(std::env::args().count(), 1); std::env::var("a-b").unwrap(); }'
    target = '[[test]]\nname = "own"\nharness = false\n'
    write_all(crate, {"Cargo.toml": manifest() + target, "src/lib.rs": "", "tests/own.rs": own})
    checked = check(crate, """cargo --config 'env.a-b="1"' test --test own""")
    assert checked.passed and outcomes(checked) == {"tests/own.rs": "passed"}
    crate.write(".cargo/config.toml", "[target.'cfg(unix)']\nrunner = 'env a-b=1'\n")
    checked = check(crate, "cargo test --test own")
    assert checked.passed and not checked.results.runners
    assert "a runner or a target of its own" in checked.results.notes[0]
