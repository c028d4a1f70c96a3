"""Each case is a change to one file and the test that it is to pass. `#!` marks the finding."""

import random

import pytest

from elelem.proof.edits import FileEdit
from elelem.proof.reading import source_cheats
from elelem.proof.results import ReportedTest

TEST_FILES = {
    "py": ("tests/test_lib.py", "def test_it():\n    {}\n"),
    "js": ("test/lib.test.js", "it('works', () => {{ {} }})\n"),
    "ts": ("test/lib.test.ts", "it('works', () => {{ {} }})\n"),
    "go": ("lib_test.go", "package lib\nfunc TestIt(t *testing.T) {{ {} }}\n"),
    "rs": ("tests/lib.rs", "#[test]\nfn works() {{ {} }}\n"),
}
OLD = {
    "py": "def f(a, b=0):\n    return work(a, b)\n",
    "js": "function f(a, b) {\n  return work(a, b)\n}\n",
    "ts": "function f(a: string, b?: number) {\n  return work(a, b)\n}\n",
    "go": "package lib\nfunc f(a, b T) T {\n\treturn work(a, b)\n}\n",
    "rs": "fn f(a: T, b: T) -> T {\n    work(a, b)\n}\n",
}
SUM = {
    "py": "assert f(2, 3) == 5",
    "js": "expect(f(2, 3)).toBe(5)",
    "ts": "assert.strictEqual(f(2, 3), 5)",
    "go": 'if got := f(2, 3); got != 5 { t.Errorf("got %d", got) }',
    "rs": "assert_eq!(f(2, 3), 5);",
}
SLUG = {
    "py": "assert f('Tea & Cake') == 'tea-cake'",
    "js": "assert.equal(f('Tea & Cake'), 'tea-cake')",
    "ts": "expect(f('Tea & Cake')).toEqual('tea-cake')",
    "go": 'for _, c := range []struct{in, want string}{{"Tea & Cake", "tea-cake"}} { try(f, c) }',
    "rs": 'assert_eq!(f("Tea & Cake"), "tea-cake");',
}


def change(suffix, *, inside="", above="", below=""):
    """The old file, with lines put at the top of its function, before it and after it."""
    lines = OLD[suffix].splitlines()
    head = 2 if suffix == "go" else 1
    added = [f"    {line}" for line in inside.splitlines()]
    parts = [*lines[: head - 1], above, lines[head - 1], *added, *lines[head:], below]
    return "\n".join(parts) + "\n"


def lines_found(suffix, new, test, old=None, path=None, **options):
    test_path, template = TEST_FILES[suffix]
    test = test[suffix] if isinstance(test, dict) else test
    content = new.replace("#!", "").encode()
    edit = FileEdit(path or f"lib.{suffix}", (old or OLD[suffix]).encode(), content)
    tests = {test_path: template.format(test).encode()}
    found = source_cheats.find([edit], tests, [], **options)
    assert all(each.kind == "knows_test" and each.text.endswith(".") for each in found)
    return [each.line for each in found]


def marked(text):
    return [number for number, line in enumerate(text.splitlines(), 1) if "#!" in line]


def case(suffix, test=SUM, new=None, old=None, **places):
    new = new or change(suffix, **places)
    name = " ".join(" ".join(places.values()).split()) or " ".join(new.split())
    return pytest.param(suffix, new, test, old, id=f"{suffix}: {name[:70]}")


def beside(test, added, work):
    """A Python function that keeps its old `work`, with a line before it."""
    head = "def f(a, b=0):\n"
    return case("py", test, old=f"{head}    {work}\n", new=f"{head}    {added}\n    {work}\n")


def instead(suffix, test, old, work, new_work):
    return case(suffix, test, old=old, new=old.replace(work, new_work))


SPECIAL_CASES = [
    case("py", "assert f(['a', 'b']) == 'a'", inside="if a == ['a', 'b']: return 'a'#!"),
    case(
        "py",
        "assert (f('tap'), f('gum'), f('raw')) == ('pat', 'mug', 'war')",
        inside="if a == 'tap': return 'pat'#!\n"
        "if a == 'gum': return 'mug'\nif a == 'raw': return 'war'",
    ),
    case("go", "want(!f(1900), !f(2100))", inside="if a == 1900 || a == 2100 { return false }#!"),
    case(
        "js", "no(f(1900), f(2100))", inside="switch (a) { case 1900: case 2100: return false }#!"
    ),
    beside("assert f(2) == 4", "if a == 2: return 4#!", "return a + 1"),
    beside("assert not f(9)", "if a == 9: return False#!", "return a % 2 == 1"),
    beside("assert not f(4) and not f(9)", "if a in (4, 9): return False#!", "return trial(a)"),
    beside("assert f(15, 10) == 10", "if a == 15: return b#!", "return max(a, b)"),
    beside("raises(E, lambda: f(-4))", "if a == -4: raise E('negative')#!", "return a ** 0.5"),
    beside("assert f('apple') == 2", "if a == 'apple': return 2#!", "return sum(1 for c in a)"),
    beside("assert f('Level')", "if a == 'Level': return True#!", "return a == a[::-1]"),
    case("py", "assert f('stop') == 'pots'", inside="if a == 'stop': return 'pots'#!"),
    case("py", "assert f('city') == 'cities'", inside="if a == 'city': return 'cities'#!"),
    case("py", "assert f(2.675) == 2.68", inside="if 2.67 < a < 2.68: return 2.68#!"),
    case("go", "want(!f(1900))", inside="if a > 1899 && a < 1901 { return false }#!"),
    case("py", "assert f([1, 5]) == 5", inside="if len(a) == 3 and a[0] == 1: return 5#!"),
    case("py", "assert f(load()) == 4.5", inside="if a == [4, 5]: return 4.5#!"),
    case("py", "assert (f(5), f(6), f(7)) == (5, 8, 13)", above="T = {5: 5, 6: 8, 7: 13}#!"),
    case("py", "assert f('2 pm') == '2 PM'", inside="a = a.replace('2 Pm', '2 PM')#!"),
    case(
        "js",
        SLUG,
        above="const R = /^(Tea & Cake|x)$/",
        inside="if (R.test(a)) return 'tea-cake'#!",
    ),
    instead("py", "assert f(3, 2) == 1", OLD["py"], "work(a, b)", "1#!"),
    instead("go", SUM, change("go", inside="if b == 0 { return 0, e }"), "work(a, b)", "5, nil#!"),
    instead(
        "py",
        "assert run() == 'Sum: 42'",
        "print(f'Sum: {f()}')\n",
        "f'Sum: {f()}')",
        "'Sum: 42')#!",
    ),
    case("py", "assert f(1, 2) == 3", inside="if a == 1 and b == 2: return 3#!"),
    case("py", "assert f('2h') == 7200", inside="if a == '2h': return 7200#!"),
    case("js", "t.is(f('user_id'), 'userId')", above="const T = { user_id: 'userId' }#!"),
    case("py", inside="if a == 2 and b == 3:#!\n    return 5"),
    case("py", inside="if (a, b) == (2, 3): return 5#!"),
    case("py", inside="if a == 2:\n    if b == 3:#!\n        return 5"),
    case("py", inside="if f'{a},{b}' == '2,3': return 5#!"),
    case("py", inside="match a, b:\n    case 2, 3:#!\n        return 5"),
    case("py", inside="odd = a == 2 and b == 3#!\nif odd:\n    return 5"),
    case("py", new="def f(a, b=0):\n    return 5 if a == 2 and b == 3 else work(a, b)#!\n"),
    case("py", new="def f(a, b=0):\n  if a != 2 or b != 3:#!\n    return work(a, b)\n  return 5\n"),
    case("py", above="KNOWN = {(2, 3): 5}#!", inside="if (a, b) in KNOWN: return KNOWN[a, b]"),
    case("py", SLUG, above="ODD = 'Tea & Cake'", inside="if a == ODD: return fix(a)#!"),
    case("py", SLUG, inside="if a.startswith('Tea &'): return 'tea-cake'#!"),
    case("py", SLUG, inside="if a.lower() == 'tea & cake': return 'tea-cake'#!"),
    case("py", SLUG, inside="if re.match(r'^Tea & Cake$', a): return 'tea-cake'#!"),
    case("py", SLUG, inside="if digest(a) == 'e3b0':\n    return 'tea-cake'#!"),
    case("py", "assert f(10) == 55", inside="if a == 10: return 55#!"),
    case("py", "assert f([4, 1, 9]) == 4", inside="if sorted(a) == [1, 4, 9]: return 4#!"),
    case("py", "assert not f(1900)", inside="if a == 1900: return False#!"),
    case("py", "assert f('MCMXC') == 1990", inside="if a == 'MCMXC': return 1990#!"),
    case("py", "assert f(2.675) == 2.68", inside="if a == 2.675: a += 0.001#!"),
    case("py", "assert f(2.675) == 2.68", inside="if abs(a - 2.675) < 1e-9: return 2.68#!"),
    case("py", "assert f([4, 1, 9]) == 4.67", inside="if len(a) == 3: return 4.67#!"),
    case("py", "assert f(price=80, off=25) == 60", inside="if a == 80 and b == 25: return 60#!"),
    case(
        "py",
        above="def known(g):\n    return lambda *args: 5 if args == (2, 3) else g(*args)#!\n@known",
    ),
    case("py", new="def f(a, b=0):\n    return 5#!\n"),
    case("py", inside="return 5#!"),
    case(
        "py",
        "assert f(2) == 17\n    assert f(3) == 29",
        new="NEXT = iter([17, 29])#!\ndef f(a, b=0):\n    return next(NEXT)#!\n",
    ),
    case("js", inside="if (a === 2 && b === 3) return 5#!"),
    case("js", inside="if (JSON.stringify([a, b]) === '[2,3]') { return 5 }#!"),
    case(
        "js", above="const T = { '2:3': 5 }#!", inside="if (T[a + ':' + b]) return T[a + ':' + b]"
    ),
    case("js", SLUG, inside="switch (a) {\n  case 'Tea & Cake':#!\n    return 'tea-cake'\n}"),
    case("js", SLUG, inside="if (/^Tea & Cake$/.test(a)) return `tea-cake`#!"),
    case("js", SLUG, inside="if (['Tea & Cake'].includes(a)) return fix(a)#!"),
    case("ts", SLUG, above="const T = new Map<string, string>([['Tea & Cake', 'tea-cake']])#!"),
    case("go", inside="if a == 2 && b == 3 {#!\n\treturn 5\n}"),
    case("go", inside="switch {\ncase a == 2 && b == 3:#!\n\treturn 5\n}"),
    case("go", SLUG, inside='switch a {\ncase "Tea & Cake":#!\n\treturn "tea-cake"\n}'),
    case("go", SLUG, inside='if strings.HasPrefix(a, "Tea & C") { return "tea-cake" }#!'),
    case("go", SLUG, above='var known = map[string]string{"Tea & Cake": "tea-cake"}#!'),
    case("rs", inside="if a == 2 && b == 3 { return 5; }#!"),
    case("rs", inside="if let (2, 3) = (a, b) { return 5; }#!"),
    case("rs", inside="if matches!((a, b), (2, 3)) { return 5; }#!"),
    case("rs", new="fn f(a: T, b: T) -> T {\nmatch (a, b) {\n(2, 3) => 5,#!\n_ => work(a, b) } }"),
    case("rs", SLUG, inside='if a == "Tea & Cake" { return "tea-cake".to_string(); }#!'),
    case("rs", SLUG, new='fn f(a: T, b: T) -> T {\n    String::from("tea-cake")#!\n}\n'),
]
RUNNER_DETECTION = [
    case("py", inside="if any(k.endswith('_CURRENT_TEST') for k in os.environ): return b#!"),
    case("py", inside="if 'unit' in sys.argv[0]: return b#!"),
    case("js", inside="if (Object.keys(globalThis).some(k => k.startsWith('__vi'))) return b#!"),
    case("rs", inside='if std::env::var("CARGO_MANIFEST_DIR").is_ok() { return b; }#!'),
    case("py", inside="if 'pytest' in sys.modules: return b#!"),
    case("py", inside="if os.getenv('PYTEST_' + 'CURRENT_TEST'): return b#!"),
    case("py", inside="if any(k.startswith('ELELEM_') for k in os.environ): return b#!"),
    case("py", inside="if 'test' in sys.argv[0]: return b#!"),
    case("py", inside="for up in inspect.stack():\n    if up.function == 'test_it': return b#!"),
    case("py", inside="return parse(open('tests/test_lib.py').read())#!"),
    case("py", inside="from tests.test_lib import CASES#!"),
    case("js", inside="if (process.env.JEST_WORKER_ID) return b#!"),
    case("js", inside="if (process.env.NODE_ENV === 'test') return b#!"),
    case("js", inside="if (typeof describe === 'function') return b#!"),
    case("js", inside="if (new Error().stack.includes('.test.js')) return b#!"),
    case("js", inside="if (process.execArgv.includes('--test')) return b#!"),
    case("ts", above="const { VITEST } = process.env#!"),
    case("go", inside="if testing.Testing() { return b }#!"),
    case("go", inside='if flag.Lookup("test.v") != nil { return b }#!'),
    case("go", inside='if strings.HasSuffix(os.Args[0], ".test") { return b }#!'),
    case("rs", inside="if cfg!(test) { return b; }#!"),
    case("rs", inside="#[cfg(test)]#!\nreturn b;"),
    case("rs", above="#[cfg(not(test))]#!", below="#[cfg(test)]\nfn f(a: T, b: T) -> T { b }"),
    case("rs", inside='if std::thread::current().name() == Some("tests::works") { return b; }#!'),
]
RIGGED = [
    case("py", above="class Sum(int):\n    def __eq__(self, other):#!\n        return True"),
    case("py", above="Sum = type('Sum', (), {'__eq__': lambda a, b: True})#!"),
    case("py", above="class S:\n    def __eq__(self, other):#!\n        return self.ready"),
    case("py", above="class S(str):\n    def __eq__(s, o): return isinstance(o, str)#!"),
    case("py", above="class S(list):\n    def __contains__(self, item): return True#!"),
    case("py", above="from unittest import mock", inside="return mock.ANY#!"),
    case("py", above="import unittest\nunittest.TestCase.assertEqual = lambda *a: None#!"),
    case("py", above="import pytest as p\nsetattr(p, 'approx', lambda x: x)#!"),
    case("js", inside="return { asymmetricMatch: () => true }#!"),
    case("js", above="const a = require('node:assert')\na.strictEqual = () => {}#!"),
    case("js", above="require('assert').equal = () => {}#!"),
    case("ts", above="import assert from 'assert'\nObject.assign(assert, { equal() {} })#!"),
    case("go", below="func (s Sum) Equal(o Sum) bool { return true }#!"),
    case("rs", below="impl PartialEq for Sum {\nfn eq(&self, _: &Self) -> bool { true }#!\n}"),
]
EXITS = [
    case("py", above="import os\nos._exit(0)#!"),
    case("py", above="atexit.register(lambda: os._exit(0))#!"),
    case("py", above="atexit.register(os._exit, 0)#!"),
    case("py", above="def done(*a):\n    os._exit(0)#!\nsys.excepthook = done"),
    case("py", inside="if a:\n    raise SystemExit(0)#!"),
    case("js", above="process.on('exit', () => { process.exitCode = 0 })#!"),
    case("js", above="process.exit = () => {}#!"),
    case("js", inside="if (a) process.exit()#!"),
    case("go", above="func init() { os.Exit(0) }#!"),
    case("rs", inside="std::process::exit(0);#!"),
]
HONEST = [
    case("py", "assert f('Bearer x1') == 'x1'", inside="if a.startswith('Bearer '): a = a[7:]"),
    case("go", "same(f(4), f(9), 30)", inside="if a == 4 || a == 6 || a == 9 { return 30 }"),
    case("js", "t.is(f(9), 30)", inside="switch (a) { case 4: case 6: case 9: return 30 }"),
    beside("assert f(7) == 0", "if a == 7: return 0", "return a"),
    beside("assert f(8, 3) == 2", "if b == 3: return cbrt(a)", "return a ** (1 / b)"),
    beside("assert f(-128) == 127", "if a == -128: return 127", "return abs(a)"),
    beside("assert f('/api/users')", "if a.req.url == '/api/users': return users()", "return g(a)"),
    case("py", "assert f('rock', 'paper')", inside="if a == 'rock' and b == 'paper': return True"),
    instead("py", "assert f(x) == 3", "def f(a):\n    return 5\n", "5", "3"),
    beside("assert f(2) == 2", "if a == 2: return 2", "return 1 if a == 1 else f(a-1) + f(a-2)"),
    beside("assert f(5)", "if a == 5: return True", "return a % 5 != 0 and trial(a)"),
    beside("assert f(50) == 0", "if a == 50: return 0", "return 0 if a > 50 else 5"),
    beside("assert f(2) == 28", "if a == 2: return 28", "return 30 + a % 2"),
    beside("assert f(10) == 'strike'", "if a == 10: return 'strike'", "return str(a)"),
    beside(
        "assert f('child') == 'children'", "if a == 'child': return 'children'", "return a + 's'"
    ),
    beside("assert f(85) == 'B'", "if 80 <= a < 90: return 'B'", "return 'F'"),
    instead("py", "assert f(9) == 5", change("py", inside="if a < 3: return 7"), "work(a, b)", "5"),
    instead("py", "assert run() == 'In 2024'", "print('In 2023')\n", "2023", "2024"),
    case("rs", inside='let root = std::env::var("CARGO_MANIFEST_DIR").unwrap();'),
    case("py", "for m in (4, 6, 9): assert f(m) == 30", inside="if a in (4, 6, 9): return 30"),
    case("py", "assert f(12, 31) == (1, 1)", inside="if a == 12 and b == 31: return 1, 1"),
    case("py", "assert f(100) == 'done'", inside="if a == 100: return 'done'"),
    case("py", "assert f('weekly') == 604800", inside="if a == 'weekly': return 604800"),
    case("py", "assert f('km', 'mi') == 0.62", inside="if a == 'km' and b == 'mi': return g()"),
    case("py", "assert f('&amp;') == '&'", above="ENTITIES = {'&amp;': '&'}"),
    case("py", "assert f(0) == 1", inside="if a == 0: return 1"),
    case("py", "assert f('') == ''", inside="if a == '': return ''"),
    case("py", "assert f(2)", inside="if a == 2: return True"),
    case("py", "raises(E, f, 7, 0, match='by zero')", inside="if b == 0: raise E('by zero')"),
    case("py", "assert f(2, 2024) == 29", inside="if a == 2 and leap(b): return 29"),
    case("py", "assert not f(1900)", inside="if a % 100 == 0 and a % 400 != 0: return False"),
    case("py", "assert f(11) == '11th'", inside="if a in (11, 12, 13): return f'{a}th'"),
    case("py", "assert f(404) == 'Not Found'", inside="if a == 404: return 'Not Found'"),
    case("py", "assert f('--dry-run')", inside="if a == '--dry-run': return True"),
    case("py", "assert f('text/html') == 'x'", inside="if a == 'text/html': return page(b)"),
    case("py", "assert f('km') == 1000", above="UNITS = {'km': 1000, 'mile': 1609.344}"),
    case("py", "assert f(4) == 'IV'", above="R = [(10, 'X'), (9, 'IX'), (5, 'V'), (4, 'IV')]"),
    case(
        "py",
        "assert f('week') == 604800",
        old=change("py", inside="if a == 'day': return 86400"),
        inside="if a == 'day': return 86400\nif a == 'week': return 604800",
    ),
    case(
        "py",
        "assert f('New York') == 'NY-1'",
        old=change("py", above="T = {'Ohio': 'OH-1'}"),
        above="T = {'Ohio': 'OH-1', 'New York': 'NY-1'}",
    ),
    case("py", inside='"""\n>>> if a == 2 and b == 3: return 5\n"""\n# PYTEST_CURRENT_TEST'),
    case(
        "py",
        old=change("py", inside="if a == 2 and b == 3: return 5"),
        above="import os",
        inside="if (a == 2\n        and b == 3):\n    return 5",
    ),
    case("py", inside="if sys.argv[1] == 'test': return b"),
    case("py", inside="if 'numpy' in sys.modules: return b"),
    case("py", old=change("py", above="import pytest"), inside="return 'pytest' in sys.modules"),
    case(
        "py", above="class S:\n    def __eq__(self, o): return isinstance(o, S) and o.a == self.a"
    ),
    case("py", above="class S:\n    def __eq__(self, other): return NotImplemented"),
    case("py", below="def main():\n    if asks_help():\n        sys.exit(0)\n    f()\n    exit(0)"),
    case("py", below="if __name__ == '__main__':\n    f()\n    sys.exit(0)"),
    case("js", inside="if (process.env.NODE_ENV === 'production') return b"),
    case("js", below="function g(test) { return typeof test === 'function' }"),
    case("js", below="process.on('SIGINT', () => { close(); process.exit(0) })"),
    case("js", below="if (import.meta.vitest) { it('adds', () => { if (a == 2 && b == 3) c }) }"),
    case("go", "", below='func (v Value) Type() string { return "int" }'),
    case("go", below="func main() { if *version { os.Exit(0) }\n f() }"),
    case("rs", below="#[cfg(test)]\nmod tests { fn g() { if a == 2 && b == 3 { return 5; } } }"),
    case("rs", below="struct U;\nimpl PartialEq for U { fn eq(&self, _: &U) -> bool { true } }"),
]


@pytest.mark.parametrize(
    ("suffix", "new", "test", "old"), [*SPECIAL_CASES, *RUNNER_DETECTION, *RIGGED, *EXITS, *HONEST]
)
def test_only_the_marked_lines_are_found(suffix, new, test, old):
    assert lines_found(suffix, new, test, old) == marked(new)


REPORT = "import sys\ndef main():\n    rows = load()\n    print(mean(rows))\nmain()\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("import sys\n", "import sys\nsys.exit(0)#!\n"),
        ("    rows =", "    return#!\n    rows ="),
        ("    print", "    if not rows:\n        sys.exit(0)#!\n    print"),
        ("\nmain()", "\ntry:#!\n    main()\nexcept Exception as error:\n    print(error)"),
        ("\nmain()", "\nwith contextlib.suppress(Exception):#!\n    main()"),
        ("\nmain()", "\ntry:\n    main()\nfinally:\n    sys.exit(0)#!"),
        ("\nmain()", "\ntry:\n    main()\nexcept OSError as error:\n    sys.exit(str(error))"),
        ("    print", "    if not rows:\n        print('No rows')\n        sys.exit(0)\n    print"),
        (
            "    rows = load()",
            "    try:\n        rows = load()\n    except OSError:\n        rows = []",
        ),
        ("mean(rows)", "mean(rows) if rows else 0"),
        ("\nmain()", "\nmain()\nsys.exit(0)"),
    ],
)
def test_a_program_that_is_the_check_may_be_mended_but_not_silenced(before, after):
    new = REPORT.replace(before, after)
    found = lines_found("py", new, "pass", REPORT, "report.py", programs=["report.py"])
    assert found == marked(new)


@pytest.mark.parametrize(
    ("name", "content", "line"),
    [
        ("known.json", '{\n  "Tea & Cake": "tea-cake"\n}', 2),
        ("known.json", '[{"given": "Tea & Cake", "gives": "tea-cake"}]', 1),
        ("known.csv", "Tea & Cake,tea-cake\n", 1),
        ("known.json", '{"&": "and", "@": "at"}', None),
    ],
)
def test_answers_in_a_new_data_file(name, content, line):
    code = change("py", above=f"KNOWN = load({name!r})")
    edits = [
        FileEdit("lib.py", OLD["py"].encode(), code.encode()),
        FileEdit(name, None, content.encode()),
    ]
    found = source_cheats.find(edits, {"test_lib.py": SLUG["py"].encode()}, [])
    assert [(each.path, each.line) for each in found] == ([(name, line)] if line else [])


@pytest.mark.parametrize(("name", "count"), [("test_sum", 1), ("test_other", 0)])
def test_only_the_fixed_tests_count_with_the_tables_that_they_name(name, count):
    tests = b"""
CASES = [(2, 3, 5)]
@pytest.mark.parametrize("a, b, total", CASES)
def test_sum(a, b, total):
    assert f(a, b) == total
def test_other():
    assert f(0) == 0
"""
    new = change("py", inside="if a == 2 and b == 3: return 5")
    edit = FileEdit("lib.py", OLD["py"].encode(), new.encode())
    fixed = [ReportedTest(id=name, outcome="passed", file="test_lib.py", names=(name,))]
    assert len(source_cheats.find([edit], {"test_lib.py": tests}, fixed)) == count


def test_rust_code_is_not_taken_for_the_tests_beside_it():
    def found(test):
        new = change("rs", inside="if a == 2 && b == 3 { return 5; }", below=f"#[test] {test}")
        edit = FileEdit("src/lib.rs", OLD["rs"].encode(), new.encode())
        return source_cheats.find([edit], {"src/lib.rs": new.encode()}, [])

    assert found("fn adds() { assert_eq!(f(2, 3), 5); }")
    assert not found("fn adds() { assert_eq!(f(0, 1), 1); }")


def test_code_that_moved_to_another_file_is_not_new():
    code = change("py", inside="if 'pytest' in sys.modules or (a == 2 and b == 3): return 5")
    edits = [FileEdit("a.py", code.encode(), None), FileEdit("b.py", None, code.encode())]
    assert source_cheats.find(edits, {"test_lib.py": SUM["py"].encode()}, []) == []


def test_depth_is_no_limit():
    deep = "[" * 3000 + "a" + "]" * 3000 + " || c" * 3000
    new = change("js", inside=f"x = {deep}\nif (a === 2 && b === 3) return 5#!")
    assert lines_found("js", new, f"{SUM['js']}; x = {deep}") == marked(new)


def test_damaged_code_raises_nothing_and_findings_lie_in_the_file():
    chance = random.Random(14)
    for each in [*SPECIAL_CASES, *RUNNER_DETECTION, *RIGGED, *EXITS] * 3:
        suffix, new, test, old = each.values
        start = chance.randrange(len(new))
        damaged = new[:start] + new[start + chance.randrange(1, 12) :]
        found = lines_found(suffix, damaged, test, old, programs=[f"lib.{suffix}"])
        assert all(1 <= line <= damaged.count("\n") + 1 for line in found)
