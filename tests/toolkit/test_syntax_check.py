import warnings
from pathlib import Path

import pytest

from elelem import Coder
from elelem.proof.reading.syntax_check import warning
from elelem.workspace.change import Change

# A sound file, and a change that breaks its second line.
SOURCES = {
    "a.py": ("def f():\n    return (1)\n", "(1)", "1)"),
    "b.py": ("x = 1\ny = 2\n", "y", "  y"),
    "c.PY": ("x = 1\nprint(f'{x}')\n", "')", "'"),
    "a.js": ("let a = 1;\nlet b = f(2);\nlet c = 3;\n", "2)", "2"),
    "a.jsx": ("let a = 1;\nlet b = <p>{a}</p>;\n", "{a}", "{a"),
    "a.ts": ("let a: number = 1;\nlet b: string[] = [];\n", "[] =", "[ ="),
    "a.go": ("package a\nfunc f() int { return 1 }\n", "f()", "f("),
    "a.rs": ("fn a() {}\nfn b() { let x = 1; }\n", "= 1", "="),
    "a.json": ('{"a": 1,\n"b": [2]}\n', "[2]", "[2"),
    "a.toml": ('a = 1\nb = "x"\n', '"x"', '"x'),
    "b.toml": ("a = 1\nb = [2]", "]", ""),
    "a.yaml": ("a: !Ref x\nb: c\n---\nd: 1\n", "b: c", "b: c: d"),
}


def said(name, before, after):
    return warning(Change(Path(name), name, before and before.encode(), after.encode(), ""))


@pytest.mark.parametrize("name", SOURCES)
@pytest.mark.parametrize("start, end", [("", "\n"), ("\ufeff", "\r\n")], ids=["plain", "windows"])
def test_only_a_new_fault_is_told(name, start, end):
    sound, old, new = SOURCES[name]
    sound = start + sound.replace("\n", end)
    broken = sound.replace(old, new)
    for before in (sound, None):
        assert f"{name} now has a syntax error at line 2: " in said(name, before, broken)
    assert said(name, None, sound) == said(name, broken, sound) == ""
    assert said(name, broken, broken + end) == ""


def test_a_fault_is_told_beside_one_that_was_there():
    before = "let a = ;\n\nfunction f() {}\n\nlet b = 1;\n"
    assert "line 5" in said("a.js", before, before.replace("b = 1", "b = (1"))


@pytest.mark.parametrize(
    "name, text",
    [
        ("a.py", "type A[T] = list[T]\n"),
        ("a.py", 'def f[T](a: T): return f"{a["b"]}"\n'),
        ("a.py", "import re\nre.compile('\\d')\n"),
        ("a.py", "x = " + "-" * 100_000 + "1\n"),
        ("tsconfig.app.json", "{ // strict\n}"),
        ("a.json", "[" * 100_000 + "]" * 100_000),
        ("a.json", "1" * 5000),
        ("chart.yaml", "{{- if .Values.on }}\na: 1\n{{- end }}\n"),
        ("a.txt", "(("),
        ("a.ts", "interface A<in T, out U = 1> {}\ninterface B<\n  in out T,\n> {}\n"),
        ("a.js", "/**\n * @flow strict\n */\nfunction f(a: number) {}\n"),
        ("a.py", ""),
    ],
    ids=range(12),
)
def test_what_may_be_sound_passes_in_silence(name, text):
    with warnings.catch_warnings(record=True) as caught:
        assert said(name, None, text) == "" and not caught


def test_each_tool_tells_the_model_and_still_writes(user):
    patch = "*** Begin Patch\n*** Add File: b.py\n+(\n*** End Patch"
    user.write("a.py", "x = 1\n")
    with Coder(provider="stub", yes=True) as coder:
        run = coder.session.toolbox.run
        results = [
            run("edit", {"path": "a.py", "old": "1", "new": "("}),
            run("apply_patch", {"input": patch}),
            run("write", {"path": "c.py", "content": "("}),
        ]
    assert all("syntax error at line 1" in each.text and not each.is_error for each in results)
    assert all("(" in (user.project / f"{name}.py").read_text() for name in "abc")


@pytest.mark.parametrize("after, line", [("", 1), ('["NaN",\nNaN]', 2), ("[-Infinity]", 1)])
def test_what_only_python_takes_for_json_is_told(after, line):
    assert f"at line {line}: " in said("a.json", "[]", after)


def test_a_fault_that_shows_far_away_points_back_to_the_change():
    before = '{\n"a": {"b": 1},\n' + '"c": 1,\n' * 20 + '"d": 1}\n'
    assert "starts at line 2" in said("a.json", before, before.replace("1},", "1,"))
    assert "starts at" not in said("a.json", before, before.replace("1},", "1}},"))
