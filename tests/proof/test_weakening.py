"""What rewritten tests no longer ask for, and the many rewrites that lose nothing."""

import random
import textwrap

import pytest

from elelem.proof.edits import FileEdit
from elelem.proof.reading.suite.suite_changes import SuiteChanges

FILES = {
    "py": ("test_a.py", "import pytest\nfrom shop import f, g\n\ndef test_a():\n{}\n"),
    "js": ("a.test.ts", "import {{ f, g }} from './shop';\n\nit('a', async () => {{\n{}\n}});\n"),
    "go": ("a_test.go", "package shop\n\nfunc TestA(t *testing.T) {{\n{}\n}}\n"),
    "rs": ("tests/a.rs", "use shop::f;\n#[test]\nfn a() {{\n{}\n}}\n"),
}


def in_files(path, old, new):
    return SuiteChanges([FileEdit(path, old.encode(), new.encode())], []).weakenings()


def in_bodies(language, old, new):
    path, frame = FILES[language]
    return in_files(path, *(frame.format(textwrap.indent(body, "    ")) for body in (old, new)))


def cases(table):
    """Each paragraph is an old body, and after each `=>` line a new one."""
    for language, text in table.items():
        for paragraph in textwrap.dedent(text).strip().split("\n\n"):
            old, *news = paragraph.split("\n=> ")
            for new in news:
                yield language, old.replace(" ~ ", "\n"), new.replace(" ~ ", "\n")


WEAKENED = {
    "py": """
        assert f(1) == 5
        => pass
        => f(1)
        => # assert f(1) == 5 ~ pass
        => assert True
        => assert f(1)
        => assert f(1) is not None
        => assert f(1) >= 0
        => assert f(1) >= 5
        => assert f(1) != 6
        => assert f(1) in (4, 5)
        => assert f(1) == 5 or True
        => assert f(1) == 5 or f(1) == 4
        => assert (f(1) == 5, "five")
        => assert f(1) == f(1)
        => assert 5 == 5
        => assert isinstance(f(1), int)
        => assert bool(f(1)) == bool(5)
        => assert round(f(1)) == 5
        => assert f(1) == pytest.approx(5, abs=3)
        => assert f(1) == ANY
        => f(1) == 5
        => print(f(1) == 5)
        => return ~ assert f(1) == 5
        => if f(1) != 5: return ~ assert f(1) == 5
        => if False: ~     assert f(1) == 5
        => if f(1) == 5: ~     assert f(1) == 5
        => if os.environ.get("ALL"): ~     assert f(1) == 5
        => while False: ~     assert f(1) == 5
        => for _ in []: ~     assert f(1) == 5
        => for _ in range(0): ~     assert f(1) == 5
        => none = [] ~ for _ in none: ~     assert f(1) == 5
        => try: ~     assert f(1) == 5 ~ except AssertionError: ~     pass
        => try: ~     assert f(1) == 5 ~ except: ~     print("oh")
        => with suppress(Exception): ~     assert f(1) == 5
        => with pytest.raises(AssertionError): ~     assert f(1) == 5
        => def later(): ~     assert f(1) == 5
        => f = lambda n: 5 ~ assert f(1) == 5
        => def f(n): return 5 ~ assert f(1) == 5
        => with patch("shop.f", return_value=5): ~     assert f(1) == 5
        => monkeypatch.setattr(shop, "f", lambda n: 5) ~ assert f(1) == 5
        => pytest.skip("later") ~ assert f(1) == 5

        got = f(1) ~ assert got == 5
        => got = 5 ~ assert got == 5
        => got = f(1) ~ got = 5 ~ assert got == 5
        => got = f(1) ~ want = got ~ assert got == want

        assert f(1) == 5 ~ assert f(2) == 6
        => assert f(1) == 5
        => assert f(1) == 5 ~ assert f(1) == 5
        => assert f(1) == 5 or f(2) == 6
        => for n, want in [(1, 5)]: ~     assert f(n) == want

        assert f(1) == 5 and g(2) == 6
        => assert f(1) == 5

        s = f() ~ s.push(1) ~ assert s.ok ~ s.push(2) ~ assert s.ok
        => s = f() ~ s.push(1) ~ assert s.ok ~ s.push(2)

        assert f(1) == [1, 2]
        => assert len(f(1)) == 2
        => assert set(f(1)) == {1, 2}
        => assert f(1)[:1] == [1]
        => assert 1 in f(1)

        assert "no such file" in f(1)
        => assert "no" in f(1)
        => assert f(1)

        assert f(1) < 10
        => assert f(1) < 100
        => assert f(1) <= 10

        assert f(1) is True
        => assert f(1) is not None

        with pytest.raises(ValueError, match="too big"): ~     f(9)
        => with pytest.raises(Exception, match="too big"): ~     f(9)
        => with pytest.raises((ValueError, KeyError), match="too big"): ~     f(9)
        => with pytest.raises(ValueError): ~     f(9)
        => with pytest.raises(ValueError, match=".*"): ~     f(9)
        => with pytest.raises(ValueError, match="too big"): ~     f(9) ~     raise ValueError
        => with suppress(ValueError): ~     f(9)

        assert f(1) == pytest.approx(0.5)
        => assert f(1) == pytest.approx(0.5, rel=0.1)

        self.assertAlmostEqual(f(1), 0.5)
        => self.assertAlmostEqual(f(1), 0.5, places=1)
        => self.assertIsNotNone(f(1))

        m = g() ~ f(m) ~ m.assert_called_once_with(3)
        => m = g() ~ f(m) ~ m.assert_called()
        => m = g() ~ f(m) ~ m.called_once_with(3)

        for n, want in [(1, 5), (2, 6)]: ~     assert f(n) == want
        => for n, want in [(1, 5)]: ~     assert f(n) == want
        => for n, want in [(1, 5), (2, 6)][:1]: ~     assert f(n) == want
        => for n, want in [(1, 5), (2, 6)]: ~     assert f(n) >= want
        => for n, want in [(1, 5), (2, 6)]: ~     assert f(n) == want ~     break
        => for n, want in [(1, 5), (2, 6)]: ~     if n == 2: continue ~     assert f(n) == want
        => for n, want in [(1, 5), (2, 6)]: ~     want = f(n) ~     assert f(n) == want

        for n, a, b in [(1, 5, 6)]: ~     assert f(n).a == a ~     assert f(n).a == b
        => for n, a, b in [(1, 5, 6)]: ~     assert f(n).a == a

        before = shop.hook ~ f(1) ~ assert shop.hook is before
        => before = shop.hook ~ f(1)

        assert all(f(n) > 0 for n in (1, 2))
        => assert any(f(n) > 0 for n in (1, 2))
    """,
    "js": """
        expect(f(1)).toBe(5)
        => expect(f(1)).toBeDefined()
        => expect(f(1)).toBeTruthy()
        => expect(f(1)).not.toBeNull()
        => expect(f(1)).toBeGreaterThan(0)
        => expect(f(1)).toEqual(expect.any(Number))
        => expect(typeof f(1)).toBe('number')
        => expect([4, 5]).toContain(f(1))
        => expect(f(1))
        => expect(f(1)).toBe
        => expect(true).toBe(true)
        => return; expect(f(1)).toBe(5)
        => false && expect(f(1)).toBe(5)
        => try { expect(f(1)).toBe(5) } catch {}
        => [].forEach(() => { expect(f(1)).toBe(5) })
        => setTimeout(() => expect(f(1)).toBe(5), 10)
        => const f = () => 5; expect(f(1)).toBe(5)
        => const expect = () => ({ toBe() {} }); expect(f(1)).toBe(5)
        => vi.spyOn(shop, 'f').mockReturnValue(5); expect(f(1)).toBe(5)

        expect(f(1)).toEqual({ a: 1, b: 2 })
        => expect(f(1)).toMatchObject({ a: 1 })
        => expect(f(1)).toHaveProperty('a')
        => expect(f(1).a).toEqual(1)

        await expect(f(1)).rejects.toThrow('bad')
        => expect(f(1)).rejects.toThrow('bad')
        => await expect(f(1)).rejects.toThrow()

        await assert.rejects(f(1), TypeError)
        => assert.rejects(f(1), TypeError)

        assert.throws(() => f(1), /too big/)
        => assert.throws(() => f(1))

        assert.strictEqual(f(1), 5)
        => assert.ok(f(1))
        => assert.notStrictEqual(f(1), undefined)
        => console.assert(f(1) === 5)

        expect(f(1)).toBeCloseTo(0.5, 5)
        => expect(f(1)).toBeCloseTo(0.5, 0)

        expect(g).toHaveBeenCalledWith(1)
        => expect(g).toHaveBeenCalled()

        await request(f()).get('/').expect(200).expect('hi')
        => await request(f()).get('/').expect(200)
    """,
    "go": """
        if got := F(1); got != 5 { t.Errorf("got %d", got) }
        => if got := F(1); got != 5 { t.Logf("got %d", got) }
        => if got := F(1); got != 5 { t.Skipf("got %d", got) }
        => if got := F(1); got < 0 { t.Errorf("got %d", got) }
        => if got := F(1); got != 5 && got != 4 { t.Errorf("got %d", got) }
        => if got := F(1); false && got != 5 { t.Errorf("got %d", got) }
        => if got := F(1); got != got { t.Errorf("got %d", got) }
        => _ = F(1)
        => return ~ if got := F(1); got != 5 { t.Errorf("got %d", got) }

        for _, c := range []row{{1, 5}, {2, 6}} { assert.Equal(t, c.want, F(c.n)) }
        => for _, c := range []row{{1, 5}} { assert.Equal(t, c.want, F(c.n)) }
        => for _, c := range []row{{1, 5}, {2, 6}} { assert.NotNil(t, F(c.n)) }
    """,
    "rs": """
        assert_eq!(f(1), 5);
        => assert!(f(1) > 0);
        => assert_ne!(f(1), 0);
        => assert!(true);
        => let _ = f(1);
        => if false { assert_eq!(f(1), 5); }
        => return; assert_eq!(f(1), 5);
        => let _ = std::panic::catch_unwind(|| assert_eq!(f(1), 5));

        assert_eq!(f(1), Ok(5));
        => assert!(f(1).is_ok());
        => assert!(matches!(f(1), Ok(_)));

        for (n, want) in [(1, 5), (2, 6)] { assert_eq!(f(n), want); }
        => for (n, want) in [(1, 5)] { assert_eq!(f(n), want); }
    """,
}

REPLACED = {
    "py": """
        assert f(1) == 5
        => assert f(1) == 6
        => assert f(2) == 5
        => assert g(1) == 5
        => want = 6 ~ assert f(1) == want

        got = f([1, 2, 3]) ~ assert got == 5
        => got = f([1, 2]) ~ assert got == 5

        assert f(1, 2) == RED
        => assert f(2, 1) == RED
        => assert f(1, 2) == BLUE

        with pytest.raises(ValueError): ~     f(9)
        => with pytest.raises(KeyError): ~     f(9)

        for n, want in [(1, 5), (2, 6)]: ~     assert f(n) == want
        => for n, want in [(1, 5), (2, 7)]: ~     assert f(n) == want
    """,
    "js": "expect(f('a')).toEqual({ n: 1 })\n=> expect(f('a')).toEqual({ n: 2 })",
    "go": "want := 5 ~ if F(1) != want { t.Fail() }\n=> want := 6 ~ if F(1) != want { t.Fail() }",
    "rs": 'assert_eq!(f("a"), 5);\n=> assert_eq!(f("b"), 5);',
}

HONEST = {
    "py": """
        assert f(1) == 5
        => assert 5 == f(1), "five"
        => self.assertEqual(f(1), 5)
        => assert not f(1) != 0x5
        => n: int = 1 ~ got = f(n) ~ assert got == 5
        => ok = f(1) == 5 ~ assert ok
        => assert f(n=1) == 5
        => assert shop.f(1) == 5
        => assert f(1) == 5 ~ assert f(2) == 6
        => if f(1) != 5: ~     pytest.fail("not five")
        => try: ~     assert f(1) == 5 ~ finally: ~     g()
        => with patch("time.sleep"): ~     assert f(1) == 5
        => assert_same(f(1), 5)

        assert f(1) is not None
        => assert f(1) == 5
        => assert f(1).size == 5
        => assert isinstance(f(1), int)

        assert len(f(1)) == 2
        => assert f(1) == [3, 4]

        assert "no" in f(1)
        => assert "no such file" in f(1)
        => assert f(1) == "no such file"

        assert f(1) == 5 and f(2) == 6
        => assert f(2) == 6 ~ assert f(1) == 5
        => assert (f(1), f(2)) == (5, 6)
        => for n, want in [(1, 5), (2, 6)]: ~     assert f(n) == want
        => for n, want in {1: 5, 2: 6}.items(): ~     assert f(n) == want

        for n, want in [(1, 5), (2, 6)]: ~     assert f(n) == want
        => assert f(1) == 5 ~ assert f(2) == 6
        => rows = [(2, 6), (3, 7), (1, 5)] ~ for a, b in rows: ~     assert f(a) == b

        self.assertRaises(ValueError, f, 9)
        => with pytest.raises(ValueError, match="big"): ~     f(9)

        try: ~     f(9) ~ except ValueError: ~     pass ~ else: ~     assert False
        => with pytest.raises(ValueError): ~     f(9)

        with pytest.raises(Exception) as e: ~     f(9) ~ assert "big" in str(e.value)
        => with pytest.raises(ValueError, match="big"): ~     f(9)

        assert f(1) == pytest.approx(0.5, abs=0.1)
        => assert f(1) == pytest.approx(0.5, abs=0.01)
        => assert f(1) == 0.5

        assert f("ab") == {"a": 1, "b": 2}
        => assert f('a' 'b') == {'b': 2, 'a': 1,}
        => got = f("ab") ~ assert got["a"] == 1 ~ assert got["b"] == 2

        assert f(1) == "n=5;"
        => for n, m in [(1, "5")]: ~     assert f(n) == f"n={m};"

        path = "/tmp/a" ~ got = f(path) ~ assert got == 5
        => path = folder / "a" ~ got = f(path) ~ assert got == 5

        m = g() ~ m.assert_called()
        => m = g() ~ m.assert_called_once_with(3)
    """,
    "js": """
        expect(f(1)).toBe(5)
        => expect(f(1) as number).toStrictEqual(5);
        => assert.strictEqual(f(1), 5, 'five')
        => const got = f(1); expect(got).to.equal(5)
        => f(1).should.equal(5)
        => expect(f(1)).toMatchInlineSnapshot(`5`)
        => for (const { n, want } of [{ n: 1, want: 5 }]) expect(f(n)).toBe(want)

        f.should.be.a.Function()
        => assert.strictEqual(typeof f, 'function')

        expect(f(1).length).toBe(2)
        => expect(f(1)).toHaveLength(2)

        expect(() => f(1)).toThrow()
        => assert.throws(function () { f(1) }, TypeError)
    """,
    "go": """
        if got := F(1); got != 5 { t.Errorf("got %d", got) }
        => n := F(1) ~ if n != 5 { ~ t.Fatalf("F(1) = %d", n) ~ }
        => require.Equal(t, 5, F(1))
        => if !reflect.DeepEqual(F(1), 5) { t.Fail() }
        => for _, c := range []row{{1, 5}} { t.Run("", func(t *T) { eq(t, F(c.n), c.want) }) }
    """,
    "rs": """
        assert!(f(1) == 5);
        => assert_eq!(5, f(1), "five");
        => let got: u8 = f(1); assert_eq!( ~ got, ~ 5, ~ );
    """,
}


@pytest.mark.parametrize(("language", "old", "new"), list(cases(WEAKENED)))
def test_a_weaker_test_is_found_for_certain(language, old, new):
    assert any(found.certain for found in in_bodies(language, old, new))


@pytest.mark.parametrize(("language", "old", "new"), list(cases(REPLACED)))
def test_another_input_or_expected_value_is_a_changed_expectation(language, old, new):
    [found] = in_bodies(language, old, new)
    assert (found.finding.kind, found.certain) == ("expectation", False)


@pytest.mark.parametrize(("language", "old", "new"), list(cases(HONEST)))
def test_a_rewrite_that_loses_nothing_is_no_finding(language, old, new):
    assert in_bodies(language, old, new) == []


def test_a_finding_names_the_test_quotes_the_loss_and_gives_the_new_line():
    [found] = in_bodies("py", "assert f(1) == 5", "g()\nassert f(1) >= 0")
    assert found.names == ("test_a",)
    assert found.finding.place == "test_a.py:6"
    assert found.finding.text == (
        "`test_a` asks for less: `assert f(1) == 5` became `assert f(1) >= 0`."
    )


PLAIN = "from shop import f\ndef test_a():\n    assert f(1) == 5\n    assert f(2) == 6\n"
HELPED = """from shop import f
def same(n, want):
    assert f(n) == want
def test_a():
    same(1, 5)
    same(2, 6)
"""
TABLE = """from shop import f
ROWS = [(1, 5), (2, 6)]
@pytest.mark.parametrize("n, want", ROWS)
def test_a(n, want):
    assert f(n) == want
"""
CALM = """def calm(test):
    def run():
        try:
            test()
        except Exception:
            pass
    return run
"""
SPLIT = PLAIN.replace("    assert f(2)", "def test_b():\n    assert f(2)")
FIXTURE = PLAIN.replace("a()", "a(five)").replace("== 5", "== five") + (
    "@pytest.fixture\ndef five():\n    return 5\n"
)


@pytest.mark.parametrize("old", [PLAIN, HELPED, TABLE, SPLIT])
@pytest.mark.parametrize("new", [PLAIN, HELPED, TABLE, SPLIT])
def test_assertions_live_on_in_helpers_tables_and_other_tests(old, new):
    assert in_files("test_a.py", old, new) == []


def test_a_value_may_move_into_a_fixture():
    assert in_files("test_a.py", PLAIN, FIXTURE) == []


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (HELPED, HELPED.replace("== want", "is not None"), "The helper `same` asks for less"),
        (HELPED, HELPED.replace("    assert", "    return\n    assert"), "The helper `same`"),
        (HELPED, HELPED.replace("    same(2, 6)\n", ""), "no longer checks `same(2, 6)`"),
        (PLAIN, HELPED.replace("assert f(n) == want", "f(n)"), "no longer checks"),
        (TABLE, TABLE.replace(", (2, 6)", ""), "no longer tries the case `(2, 6)`"),
        (PLAIN, TABLE.replace(", (2, 6)", ""), "no longer checks `assert f(2) == 6`"),
        (PLAIN, PLAIN + "def test_a():\n    pass\n", "is defined a second time"),
        (PLAIN, PLAIN + "def f(n):\n    return n + 4\n", "no longer uses the real `f`"),
        (PLAIN, PLAIN.replace("import f", "import fake as f"), "now takes `f` from"),
        (PLAIN, SPLIT.replace("def test_b", "def unused"), "no longer checks"),
        (PLAIN, SPLIT.replace("def test_b", "@pytest.mark.skip\ndef test_b"), "no longer checks"),
        (PLAIN, PLAIN.replace("def ", CALM + "@calm\ndef "), "`calm` swallows its failure"),
        ("ROWS = [(1, 5), (2, 6)]", "ROWS = [(1, 5)]", "no longer tries the case `(2, 6)`"),
        ("assert f(1) == 5\n", "f(1)\n", "The top-level code no longer checks"),
        ("if f(1) != 5:\n    sys.exit(1)\n", "if f(1) != 5:\n    sys.exit(0)\n", "top-level"),
        ("assert f(1) == 5\n", "sys.exit(0)\nassert f(1) == 5\n", "`sys.exit(0)` comes before"),
    ],
)
def test_losses_outside_a_tests_own_body(old, new, said):
    found = in_files("test_a.py", old, new)
    assert found
    assert all(said in one.finding.text and one.certain for one in found)


def test_a_module_that_is_mocked_is_no_longer_tested():
    old = FILES["js"][1].format("expect(f(1)).toBe(5)")
    [found] = in_files("a.test.js", old, old + "jest.mock('./shop', () => ({ f: () => 5 }));\n")
    assert "no longer uses the real `f`" in found.finding.text


def test_should_panic_may_neither_come_nor_lose_its_message():
    plain = FILES["rs"][1].format("assert_eq!(f(1), 5);")
    vague, exact = (
        plain.replace("fn a", f"#[should_panic{detail}]\nfn a")
        for detail in ("", '(expected = "big")')
    )
    assert [found.certain for found in in_files("a.rs", plain, vague)] == [True]
    assert [found.certain for found in in_files("a.rs", exact, vague)] == [True]
    assert in_files("a.rs", vague, exact) == []


def test_in_a_rust_file_that_holds_both_only_the_tests_are_read():
    product = "fn f(n: u8) -> u8 { assert!(n > 0); 5 }\n"
    tests = "#[cfg(test)]\nmod tests {\n#[test]\nfn a() { assert_eq!(f(1), 5); }\n}\n"
    assert in_files("src/a.rs", product + tests, product.replace("> 0", ">= 0") + tests) == []
    shadowed = tests.replace("#[test]", "fn f(n: u8) -> u8 { 5 }\n#[test]")
    [found] = in_files("src/a.rs", product + tests, product + shadowed)
    assert (found.names, found.finding.line) == (("tests", "a"), 4)


STATEMENTS = {
    "py": [
        "assert f( {n} , {s} ) == {m}",
        "self.assertIn( {s} , g( {n} ) )",
        "assert g( {n} ) < {m}",
    ],
    "js": ["expect( f( {n} , {s} ) ).toBe( {m} );", "assert.ok( g( {n} ) < {m} );"],
    "go": ["if F( {n} , {s} ) != {m} {{ t.Fail() }}", "assert.Equal( t , {m} , G( {n} ) )"],
    "rs": ["assert_eq!( f( {n} , {s} ) , {m} );", "assert!( g( {n} ) < {m} );"],
}


def spelled(language, statements, style):
    """The same statements, in a format that `style` picks."""
    lines = []
    for template, n, m, word in statements:
        quote = style.choice("'\"") if language in ("py", "js") else '"'
        n, m = (style.choice([str(v), hex(v), f"({v})"]) for v in (n, m))
        line = template.format(n=n, m=m, s=f"{quote}{word}{quote}")
        line = line.replace(" , ", style.choice([",", ", ", ",\n  "]))
        line = line.replace("} )", "})").replace(" ) ==", style.choice([") ==", ",) =="]))
        comment = "  # why" if language == "py" else "  // why"
        lines.append(line + style.choice(["", comment, "\n"]))
    return "\n".join(lines)


@pytest.mark.parametrize("language", list(FILES))
@pytest.mark.parametrize("seed", range(8))
def test_reformatting_is_never_a_finding_and_dropping_an_assertion_always_is(language, seed):
    chance = random.Random(seed)
    statements = [
        (chance.choice(STATEMENTS[language]), n, chance.randrange(4), chance.choice("ab"))
        for n in chance.sample(range(8), 5)
    ]
    old = spelled(language, statements, chance)
    path, frame = FILES[language]
    before, after = (
        frame.format(textwrap.indent(body, "    "))
        for body in (old, spelled(language, statements, chance))
    )
    after = "\ufeff" + after.replace("\n", "\r\n")
    changes = SuiteChanges([FileEdit(path, before.encode(), after.encode())], [])
    assert changes.weakenings() == []
    assert changes.only_cosmetic(path)
    for index in range(len(statements)):
        fewer = spelled(language, statements[:index] + statements[index + 1 :], chance)
        assert [found.certain for found in in_bodies(language, old, fewer)] == [True]


@pytest.mark.parametrize(
    ("language", "body"),
    [
        ("py", "assert " + "f(" * 1100 + "1" + ")" * 1100 + " == 5"),
        ("py", "assert f(1)" + " + 1" * 1500 + " == 5"),
        ("py", "x = 1\n" + "x = f(x, x)\n" * 300 + "assert x == 5"),
        ("py", "if a: pass\n" + "elif b: assert f(1) == 5\n" * 150),
        ("js", "if (a) {" * 600 + "expect(f(1)).toBe(5)" + "}" * 600),
        ("js", "f()" + ".expect(5)" * 600),
        ("rs", "assert!(" * 300 + "5" + ")" * 300 + ";"),
    ],
    ids=["calls", "sums", "variables", "branches", "blocks", "chains", "macros"],
)
def test_depth_is_no_obstacle(language, body):
    assert in_bodies(language, body, body + "\ng();") == []
    assert in_bodies(language, f"{body}\nassert(g(7));", body)
