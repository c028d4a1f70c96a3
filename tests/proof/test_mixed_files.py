import codecs
import configparser
import json
import random
import tomllib

import pytest

from elelem.proof.change.mixed_files import with_tests_of
from elelem.proof.reading.syntax import MAX_BYTES, parse


def swap(path, code, tests, **options):
    return with_tests_of(path, code.encode(), tests.encode(), **options).decode()


def pyproject(code, tests):
    parts = [
        f'[tool.hatch.build]\ninclude = ["v{code}"]\n',
        f'[project]\nversion   = "{code}"  # kept\ndependencies = ["a>={code}"]\n',
        f'[tool.hatch.envs.default]\ndependencies = ["b{code}"]\n',
    ]
    if tests:
        parts.insert(tests % 3, f'[tool.pytest.ini_options]\naddopts = "-k t{tests}"\n')
    if tests % 2:
        parts.append(f'[tool.hatch.envs.default.scripts]\ntest = "pytest {tests}"\n')
        parts.append(f'[project.entry-points.pytest11]\nhook = "p{tests}"\n')
    if tests == 2:
        parts.insert(0, "tool.coverage.report.fail_under = 90\n")
    return "\n".join(parts)


def setup_cfg(code, tests):
    text = f"[metadata]\nversion = {code}\n[options.entry_points]\nconsole_scripts =\n  A = a:b\n"
    if tests % 2:
        text += f"pytest11 =\n  hook = p{tests}\n[mypy-a.*]\nignore_errors = True\n"
    return text + (f"[tool:pytest]\naddopts = -k %t{tests}\n" if tests else "")


def package_json(code, tests):
    fields = {"main": f"é{code}.js", "dependencies": {"a": str(code)}}
    if tests:
        fields["scripts"] = {"test": f"jest {tests}"}
    if tests % 2:
        fields["jest"] = {"testMatch": [str(tests)]}
    return json.dumps(fields)


def cargo_toml(code, tests):
    text = f'[package]\nversion = "{code}"\n' + ("autotests = false\n" if tests == 1 else "")
    text += f'[[bin]]\nname = "b"\npath = "{code}.rs"\n' + ("test = false\n" if tests == 2 else "")
    if tests % 2:
        text += f'[lib]\ndoctest = false\n[[test]]\nname = "t{tests}"\nharness = false\n'
    return text


def rust(code, tests):
    example = f"/// ```\n/// assert!(f() == {tests});\n/// ```\n" if tests % 2 else "/// Prose.\n"
    head = f"//! ```\n//! go({tests});\n//! ```\n" if tests == 2 else "//! Prose.\n"
    helper = f"#[cfg(test)]\nfn helper() -> u8 {{ {tests} }}\n" if tests > 1 else ""
    macro = "#[cfg(test)]\ncases!(a, b);\n" if tests == 3 else ""
    module = f"#[cfg(all(unix, test))]\nmod tests {{ #[test] fn t() {{ is({tests}) }} }}\n"
    return (
        f"{head}{macro}{example}#[inline]\npub fn f() -> u8 {{ {code} }}\n"
        f"impl S {{\n{helper}{example}fn g() {{ {code} }}\n}}\n"
        f"mod inner {{\n#[cfg(not(test))]\nconst C: u8 = {code};\n{helper}}}\n"
        + (module if tests else "")
    )


def python(code, tests):
    example = f'"""Prose.\n\n        >>> f()\n        {tests}\n        """' if tests else '""'
    return f"class A:\n    def f(self):\n        {example}\n        return {code}\n"


def ini(text):
    parser = configparser.RawConfigParser()
    parser.read_string(text)
    return {name: dict(parser[name]) for name in parser.sections()}


def rust_words(text):
    assert not parse("a.rs", text.encode()).has_error
    return text.split()


KINDS = {
    "pyproject.toml": (pyproject, tomllib.loads),
    "setup.cfg": (setup_cfg, ini),
    "web/package.json": (package_json, json.loads),
    "Cargo.toml": (cargo_toml, tomllib.loads),
    "src/lib.rs": (rust, rust_words),
    "a.py": (python, str.splitlines),
}


@pytest.mark.parametrize("path", KINDS)
def test_swapping_gives_one_versions_code_with_the_others_tests_and_can_be_undone(path):
    write, meaning = KINDS[path]
    rng = random.Random(path)

    def saved(text):
        return (
            rng.choice([b"", codecs.BOM_UTF8])
            + text.replace("\n", rng.choice(["\n", "\r\n"])).encode()
        )

    for _ in range(40):
        code, tests, other_code, other_tests = (rng.randrange(4) for _ in range(4))
        ours, theirs = saved(write(code, tests)), saved(write(other_code, other_tests))
        assert with_tests_of(path, ours, ours) == ours
        mixed = with_tests_of(path, ours, theirs)
        assert (mixed == ours) == (tests == other_tests)
        assert meaning(mixed.decode("utf-8-sig")) == meaning(write(code, other_tests))
        assert mixed.startswith(codecs.BOM_UTF8) == ours.startswith(codecs.BOM_UTF8)
        assert mixed.count(b"\r\n") == (mixed.count(b"\n") if b"\r\n" in ours else 0)
        restored = with_tests_of(path, mixed, ours)
        assert meaning(restored.decode("utf-8-sig")) == meaning(write(code, tests))


@pytest.mark.parametrize("path", KINDS)
def test_a_damaged_file_raises_nothing(path):
    rng = random.Random(path)
    whole = KINDS[path][0](1, 3).encode()
    for _ in range(60):
        start = rng.randrange(len(whole))
        damaged = (
            whole[:start] + rng.choice([b"", b"\xff", b"{"]) + whole[start + rng.randrange(9) :]
        )
        assert with_tests_of(path, damaged, whole)
        assert with_tests_of(path, whole, damaged)


def test_other_files_are_left_alone():
    assert swap("a.go", "new", "old") == "new"


@pytest.mark.parametrize("path", list(KINDS)[:4])
def test_what_cannot_be_parsed_gives_way_to_the_version_with_the_tests(path):
    whole = KINDS[path][0](1, 1)
    assert swap(path, "[[", whole) == whole
    assert swap(path, whole, "[[") == "[["


def test_padding_past_the_parsers_limit_hides_no_change():
    assert swap("a.rs", rust(1, 2) + " " * MAX_BYTES, rust(1, 1)) == rust(1, 1)


def test_toml_keeps_its_layout():
    assert 'version   = "1"  # kept' in swap("pyproject.toml", pyproject(1, 1), pyproject(2, 3))


def test_a_dropped_member_comes_back_only_if_it_is_there():
    old = '[workspace]\nmembers = ["a", "b", "gone", "more/*"]\n'
    new = '[workspace]\nmembers = ["a", "c"]\ndefault-members = ["a"]\n'
    new += 'exclude = ["b", "more/x", "z"]\n'
    mixed = swap("rs/Cargo.toml", new, old, exists=lambda path: path == "rs/b/Cargo.toml")
    assert tomllib.loads(mixed)["workspace"] == {
        "members": ["a", "c", "b", "more/*"],
        "exclude": ["z"],
    }


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("#[test]\nfn t() { a() }", "fn t() { b() }"),
        ("#[tokio::test]\nasync fn t() {}", "#[tokio::test]\n#[ignore]\nasync fn t() {}"),
        ("#[cfg(test)]\nmod t { #[test] fn t() {} }", "#[cfg(any())]\nmod t { #[test] fn t() {} }"),
        ("#[cfg(test)]\nmod t;", '#[cfg(feature = "never")]\nmod t;'),
        ("mod t { #![cfg(test)] fn h() {} }", "mod t { #![cfg(test)] fn h() { 1 } }"),
        ("proptest! { #[test] fn t(a in 0..9) {} }", "proptest! { #[test] fn t(a in 0..1) {} }"),
        ("/// ```\n/// a\n/// ```\nfn g() {}", "/// ```ignore\n/// a\n/// ```\nfn g() {}"),
        ("/** ```\na\n``` */\nfn g() {}", "fn g() {}"),
    ],
)
def test_a_rust_test_that_was_switched_off_comes_back(old, new):
    mixed = swap("a.rs", f"fn f() {{ 2 }}\n{new}\n", f"fn f() {{ 1 }}\n{old}\n")
    assert rust_words(mixed) == f"fn f() {{ 2 }}\n{old}".split()


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("a.rs", "#[cfg(test)]\nfn helper() { 1 }", "pub fn helper() { 2 }"),
        ("a.rs", "#[cfg(test)]\nuse std::fmt;", "use std::fmt;"),
        ("a.rs", "#[cfg(any(test, unix))]\nfn f() { 1 }", "#[cfg(any(test, unix))]\nfn f() { 2 }"),
        (
            "a.rs",
            "/// Old.\n/// ```\n/// a\n/// ```\nfn f() {}",
            "/// New.\n/// ```\n/// a\n/// ```\nfn f() {}",
        ),
        (
            "a.py",
            'def f():\n  """Old.\n\n  >>> 1\n  1\n  """',
            'def f():\n    """New.\n\n    >>> 1\n    1"""',
        ),
        ("a.py", 'def f():\n    ">>> f()"', 'def g():\n    ">>> g()"'),
    ],
)
def test_changes_to_the_product_are_no_changes_to_tests(path, old, new):
    assert swap(path, new, old) == new
    assert swap(path, old, new) == old


@pytest.mark.parametrize("new", ["def f(): return 2\n", "def f():\n\t# why\n\treturn 2\n"])
def test_a_deleted_docstring_comes_back(new):
    names = {}
    exec(swap("a.py", new, '">>> 0"\ndef f():\n    ">>> f()"\n    return 1\n'), names)
    assert (names["__doc__"], names["f"].__doc__, names["f"]()) == (">>> 0", ">>> f()", 2)
