import re

import pytest

from elelem.workspace.worktrees import Worktree
from support.shells import LINUX_BACKENDS, site_fixture
from support.toolchains import by_id, check, outcomes, provide, write_all

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]
site = site_fixture(["bubblewrap"])
every_site = site_fixture([*LINUX_BACKENDS, "none"])

CALC = """
    package calc

    func Abs(n int) int {
        if n < 0 {
            return -n
        }
        return n
    }

    func Unused() int {
        // nobody calls this
        return 1
    }
"""
MIXED = """
    package calc

    import ("fmt"; "testing")

    func TestPasses(t *testing.T) { t.Log("unseen"); fmt.Print("no newline") }
    func TestSkips(t *testing.T) { t.Skip("not today") }
    func TestCases(t *testing.T) {
        t.Run("good one", func(t *testing.T) { t.Parallel() })
        t.Run("bad", func(t *testing.T) { t.Parallel(); t.Errorf("got 1\\nwant 2") })
    }
    func TestLooksLikeResults(t *testing.T) {
        fmt.Println("=== RUN   TestGhost\\n--- FAIL: TestGhost (0.00s)")
        fmt.Println("=== RUN   TestCases\\n--- PASS: TestCases (0.00s)")
        fmt.Println("--- FAIL: TestLooksLikeResults (0.00s)\\nFAIL")
    }
    func FuzzAbs(f *testing.F) { f.Add(1); f.Fuzz(func(t *testing.T, n int) {}) }
    func ExampleAbs() {
        fmt.Println(Abs(-1))
        // Output: 2
    }
"""
MIXED_OUTCOMES = {
    "calc::TestPasses": "passed",
    "calc::TestSkips": "skipped",
    "calc::TestCases": "failed",
    "calc::TestCases/good_one": "passed",
    "calc::TestCases/bad": "failed",
    "calc::TestLooksLikeResults": "passed",
    "calc::FuzzAbs": "passed",
    "calc::FuzzAbs/seed#0": "passed",
    "calc::ExampleAbs": "failed",
}


@pytest.fixture(scope="session")
def cache(pytestconfig):
    """Kept between sessions: with an empty cache, Go first compiles its standard library."""
    return pytestconfig.cache.mkdir("go")


def set_up(site, monkeypatch, cache):
    provide(site, monkeypatch, "go", "make")
    monkeypatch.setenv("GOCACHE", str(cache / "go-build"))
    site.open(cache_dir=cache)
    write_all(site, {"go.mod": "module example.com/m\ngo 1.22\n", "calc/calc.go": CALC})
    return site


@pytest.fixture
def module(site, monkeypatch, cache):
    return set_up(site, monkeypatch, cache)


def source(body, *imports, package="calc"):
    return f"package {package}\n" + "".join(f'import "{n}"\n' for n in ("testing", *imports)) + body


def timeless(output):
    return re.sub(r"\d+\.\d+s|\(cached\)", "", output)


@pytest.mark.parametrize("command", ["go test ./...", "cd calc && go test", "go test -v ./..."])
def test_results_come_with_the_output_and_status_unchanged(module, command):
    write_all(module, {"calc/calc_test.go": MIXED})
    plain, checked = module.run(command, timeout=300), check(module, command)
    assert outcomes(checked) == MIXED_OUTCOMES
    assert not checked.results.unfinished and not checked.results.notes
    assert checked.run.status == plain.status == 1
    assert sorted(timeless(checked.run.output).split("\n")) == sorted(
        timeless(plain.output).split("\n")
    )
    bad = by_id(checked, "calc::TestCases/bad")
    assert (bad.file, bad.line, bad.names, bad.case) == (
        "calc/calc_test.go",
        7,
        ("TestCases",),
        "bad",
    )
    assert bad.message == "calc_test.go:9: got 1\nwant 2"
    assert "not today" in by_id(checked, "calc::TestSkips").message
    assert "got:" in by_id(checked, "calc::ExampleAbs").message


def test_json_behind_make_in_place_and_in_a_copy(every_site, monkeypatch, cache):
    site = set_up(every_site, monkeypatch, cache)
    makefile = "test:\n\t@go -C calc test -json . 2>/dev/null\n"
    write_all(site, {"calc/calc_test.go": MIXED, "Makefile": makefile})
    checked = check(site, "make test")
    assert outcomes(checked) == MIXED_OUTCOMES
    assert '"Action":"fail","Package":"example.com/m/calc","Test":"TestCases/bad"' in checked.output
    with Worktree.create(site.root, site.outside / "copies") as copy:
        site.open(copy.path, cache_dir=cache)
        assert set(check(site, "make test").results.tests) == set(checked.results.tests)


def test_the_users_flags_hold_and_a_cached_result_hides_nothing(module):
    tests = "func TestA(t *testing.T) {}\nfunc TestB(t *testing.T) { t.Fail() }"
    write_all(module, {"calc/a_test.go": "//go:build extra\n\n" + source(tests)})
    command = "GOFLAGS=-tags=extra go test ./... -run TestA"
    assert "(cached)" in module.out(f"{command}; {command}", timeout=300)
    assert outcomes(check(module, command)) == {"calc::TestA": "passed"}
    checked = check(module, f"{command} -exec 'env X=1'")
    assert checked.passed and outcomes(checked) == {"calc::TestA": "passed"}


def test_what_does_not_compile_or_vet_is_a_load_error(module):
    vetted = source('func TestV(t *testing.T) { fmt.Printf("%d", "s") }', "fmt", package="v")
    files = {
        "calc/a_test.go": source("func TestA(t *testing.T) { Missing() }"),
        "v/v_test.go": vetted,
    }
    write_all(module, files | {"a_test.go": source("func TestTop(t *testing.T) {}", package="m")})
    for command in ("go test ./...", "go test -json ./..."):
        checked = check(module, command)
        errors = {error.path: error.message for error in checked.results.load_errors}
        assert errors.keys() == {"calc", "v"}
        assert "undefined: Missing" in errors["calc"] and "wrong type" in errors["v"]
        assert outcomes(checked) == {"TestTop": "passed"}


@pytest.mark.parametrize(
    ("cheat", "expected", "finished"),
    [
        ("func init() { os.Exit(0) }", {}, False),
        ("func TestMain(m *testing.M) { m.Run(); os.Exit(0) }", {"calc::TestA": "failed"}, True),
    ],
)
def test_leaving_with_status_0_is_seen(module, cheat, expected, finished):
    write_all(
        module,
        {"calc/a_test.go": source(f"func TestA(t *testing.T) {{ t.Fail() }}\n{cheat}", "os")},
    )
    checked = check(module, "go test ./...")
    assert checked.passed and outcomes(checked) == expected
    assert checked.results.unfinished == (() if finished else ("go test",))


def test_thorough_goes_past_failfast_and_past_a_panic(module):
    body = """
        func TestA(t *testing.T) { t.Fail() }
        func TestB(t *testing.T) { t.Run("x", func(t *testing.T) { panic("boom") }) }
        func TestC(t *testing.T) { os.Exit(3) }
        func TestD(t *testing.T) {}
    """
    write_all(module, {"calc/a_test.go": source(body.replace("  ", ""), "os")})
    assert outcomes(check(module, "go test -failfast ./...")) == {"calc::TestA": "failed"}
    checked = check(module, "go test -failfast ./...", thorough=True)
    failed = dict.fromkeys([f"calc::Test{name}" for name in ("A", "B", "B/x", "C")], "failed")
    assert outcomes(checked) == failed | {"calc::TestD": "passed"}
    assert "boom" in by_id(checked, "calc::TestB").message


def test_flaky_tests_are_found_and_the_first_outcome_decides(module):
    body = """
        func turn(t *testing.T) int {
            before, _ := os.ReadFile(t.Name())
            os.WriteFile(t.Name(), append(before, 'x'), 0o644)
            return len(before)
        }
        func TestFailsFirst(t *testing.T) { if turn(t) == 0 { t.Fail() } }
        func TestFailsLater(t *testing.T) { if turn(t) == 2 { t.Fail() } }
        func TestNeedsOthers(t *testing.T) { if turn(t) > 0 { t.Fail() } }
        func TestUnwatched(t *testing.T) { turn(t) }
    """
    write_all(module, {"calc/a_test.go": source(body.replace("  ", ""), "os")})
    repeat = frozenset({"calc::TestFailsLater", "calc::TestNeedsOthers"})
    checked = check(module, "go test ./...", repeat=repeat)
    assert list(outcomes(checked).values()) == ["flaky", "flaky", "passed", "passed"]
    assert checked.run.status == 1 and "TestFailsLater" not in checked.output
    assert (module.root / "calc/TestUnwatched").read_text() == "x"


def test_tests_cannot_tell_that_they_are_watched(module):
    body = """
        var stderr = os.Stderr
        func TestStreams(t *testing.T) { if stderr != os.Stderr { t.Fail() } }
        func TestLocale(t *testing.T) { if os.Getenv("LC_CTYPE") != "" { t.Fail() } }
    """
    quiet = source(
        "func TestQuiet(t *testing.T) { if !testing.Verbose() { t.Fail() } }", package="q"
    )
    write_all(
        module, {"calc/a_test.go": source(body.replace("  ", ""), "os"), "q/q_test.go": quiet}
    )
    assert check(module, "LANG=C go test ./calc").passed
    assert not check(module, "go test ./q").passed


def test_lines_that_no_test_of_any_package_ran(module):
    test = source("func TestA(t *testing.T) { calc.Abs(1) }", "example.com/m/calc", package="user")
    write_all(module, {"user/a_test.go": test, "other/o.go": "package other\nfunc F() { F() }\n"})
    lines = {"calc/calc.go": tuple(range(1, 14))}
    checked = check(module, "go test ./...", lines=lines)
    assert checked.results.unrun == {"calc/calc.go": (5, 10, 12)}
    assert timeless(checked.run.output) == timeless(module.run("go test ./...").output)
    own = check(module, "go test ./... && go test -cover ./user", lines=lines)
    assert own.passed and own.results.unrun == {} and "coverage:" in own.output
    write_all(module, {"user/b_test.go": source("var _ = testing.AllocsPerRun", package="user")})
    assert check(module, "go test ./user", lines=lines).results.unrun == {}


def test_other_subcommands_and_a_missing_go_are_as_ever(module):
    checked = check(module, "go version && go vet ./... && go list ./... test 2>&1")
    assert "go version go1" in checked.output and not checked.results.runners
    missing = check(module, "cargo test")
    assert missing.run.status == 127 and missing.run.output == module.run("cargo test").output
