"""What holds for every change that the search can make, on seeded samples of real code."""

import random
from pathlib import Path

import pytest

import elelem
from elelem.proof.locating.statements import CodeFile
from elelem.repair.excerpts import Excerpt
from elelem.repair.mutations import Mutator
from elelem.workspace import edit

SOURCES = sorted(Path(elelem.__file__).parent.rglob("*.py"))
OTHERS = {
    "a.js": "class A {\n  f(xs, é) {\n"
    "    for (let i = 0; i < xs.length; i++) this.n += xs[i] ? 1 : é;\n  }\n}",
    "a.go": "package a\n\nfunc F(xs []int, n int) int {\n\tif n > 0 && xs != nil {\n"
    "\t\tn++\n\t}\n\treturn xs[n-1]\n}\n",
    "a.rs": "fn f(xs: &[i32], n: usize) -> i32 {\n    let mut t = 0;\n"
    "    for i in 0..n { t += xs[i]; }\n    t\n}\n",
    "a.ts": "export const f = (a: number, b = 2): string => `${a}` + 'x'.repeat(b);\n",
    "a.py": "x = 1\nx = 1\ndef f(é): return é[1:] if é else ''\nx = 1",
}


def statements(seed):
    chance = random.Random(seed)
    if isinstance(seed, str):
        file = CodeFile(seed, OTHERS[seed].encode())
    else:
        file = CodeFile(
            "a.py", chance.choice([p for p in SOURCES if p.stat().st_size > 2000]).read_bytes()
        )
    found = list(file.within(file.root))
    return chance, chance.sample(found, min(len(found), 6))


@pytest.mark.parametrize("seed", [*range(6), *OTHERS])
def test_the_edit_of_a_change_makes_exactly_that_change(seed):
    chance, sample = statements(seed)
    changes = [each for statement in sample for each in Mutator([]).changes_to(statement)]
    assert changes
    for change in chance.sample(changes, min(len(changes), 60)):
        if change.content != change.file.content:
            exact = change.edit()
            made, count, _ = edit.replace(change.file.content.decode(), exact.old, exact.new)
            assert (made.encode(), count) == (change.content, 1)


@pytest.mark.parametrize("seed", [*range(6), *OTHERS])
def test_a_copy_of_an_excerpt_changes_nothing_and_a_new_line_only_itself(seed):
    chance, sample = statements(seed)
    for excerpt in map(Excerpt, sample):
        whole, lines = range(len(excerpt.lines)), excerpt.lines.copy()
        if any(line.lstrip().startswith(("#", "//")) for line in lines):  # inside a string
            continue
        assert list(excerpt.changes_in("\n".join(lines), whole)) == []
        at = chance.choice(whole)
        lines[at] = "changed()"
        change = list(excerpt.changes_in("\n".join(lines), whole))[-1]
        before, after = excerpt.file.lines, change.content.split(b"\n")
        assert len(before) == len(after)
        assert [n + 1 for n in range(len(before)) if before[n] != after[n]] == [excerpt.numbers[at]]


def test_tests_beside_the_code_are_known_for_tests():
    rust = (
        "fn f() -> i32 { 1 }\n#[cfg(test)]\nmod tests {\n    fn t() {\n"
        "        let x = f();\n    }\n}\n"
    )
    python = (
        "def f():\n    assert f\n    return 1\ndef test_f():\n    x = f()\n"
        "if __name__ == '__main__':\n    f()\n"
    )
    found = [
        [n for n in range(1, 8) if any(s.is_a_test for s in CodeFile(path, text.encode()).at(n))]
        for path, text in (("a.rs", rust), ("a.py", python))
    ]
    assert found == [[3, 4, 5, 6, 7], [2, 4, 5, 6]]
