import asyncio
import os
import random

import pytest

from elelem.proof.check import run_check
from elelem.proof.results import ReportedTest, RunResults
from elelem.proof.runners import junit
from elelem.proof.runners.probe import Probe, Watch
from support.python_checks import outcomes
from support.shells import LINUX_BACKENDS, site_fixture

site = site_fixture([*LINUX_BACKENDS, "none"])

SUREFIRE = """<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="com.shop.CartTest">
  <testcase classname="com.shop.CartTest" name="adds"/>
  <testcase classname="com.shop.CartTest" name="adds"/>
  <testcase classname="com.shop.CartTest" name="holds(Item@1b6d3586)"/>
  <testcase classname="com.shop.CartTest" name="sums">
    <failure message="expected 3">trace</failure><rerunFailure message="again"/>
  </testcase>
  <testcase classname="com.shop.CartTest" name="saves"><error>no disk</error></testcase>
  <testcase classname="com.shop.CartTest" name="later"><skipped/></testcase>
  <testcase classname="com.shop.CartTest" name="races"><flakyFailure message="late"/></testcase>
</testsuite>
"""
ONE = '<testsuites><testsuite name="s"><testcase name="%s"/></testsuite></testsuites>'


@pytest.fixture
def probe(tmp_path):
    for name in ("project", "probe"):
        (tmp_path / name).mkdir()
    return Probe("make test", tmp_path / "project", tmp_path / "probe", Watch())


def read(probe, files, known=None):
    junit.prepare(probe)
    for path, content in files.items():
        (probe.root / path).parent.mkdir(parents=True, exist_ok=True)
        (probe.root / path).write_bytes(content if isinstance(content, bytes) else content.encode())
    return junit.read(probe, known or RunResults())


def test_a_surefire_report(probe):
    source = "src/test/java/com/shop/CartTest.java"
    results = read(probe, {"target/surefire-reports/TEST-a.xml": SUREFIRE, source: ""})
    assert [(t.id.partition("::")[2], t.outcome, t.message) for t in results.tests] == [
        ("adds", "passed", ""),
        ("adds #2", "passed", ""),
        ("holds(Item@…)", "passed", ""),
        ("sums", "failed", "expected 3"),
        ("saves", "failed", "no disk"),
        ("later", "skipped", ""),
        ("races", "flaky", "late"),
    ]
    assert {test.file for test in results.tests} == {source}
    assert results.runners == ("JUnit XML",)


def test_only_new_reports_of_the_projects_own(probe, tmp_path):
    (probe.root / "old.xml").write_text(ONE % "old")
    (probe.root / "link.xml").symlink_to(tmp_path / "outside/a.xml")
    (probe.root / "linked").symlink_to(tmp_path / "outside")
    os.mkfifo(probe.root / "pipe.xml")
    ignored = ("../outside", "node_modules/x", "env/lib", ".git", "target/test-classes")
    files = {f"{folder}/a.xml": ONE % folder for folder in (*ignored, "build/test-results")}
    results = read(probe, files | {"env/pyvenv.cfg": "", "coverage.xml": "<coverage/>"})
    assert [test.id for test in results.tests] == ["s::build/test-results"]
    assert not results.notes


def test_bombs_and_damage_give_notes(probe):
    bomb = '<!DOCTYPE t [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><testsuite>&b;</testsuite>'
    files = {
        "bomb.xml": bomb,
        "junit-wide.xml": bomb.encode("utf-16"),
        "cut.xml": SUREFIRE[:200],
        "deep.xml": "<testsuite>" * 5000 + "</testsuite>" * 5000,
        "junit-empty.xml": "",
    }
    results = read(probe, files | {"good.xml": ONE % "a"})
    assert [note.split()[0] for note in results.notes] == sorted(files)
    assert [test.id for test in results.tests] == ["s::a"]


def test_no_damage_raises(probe):
    chance = random.Random(1)
    files = {}
    for number in range(200):
        content = bytearray(SUREFIRE.encode())
        for _ in range(chance.randint(1, 3)):
            content[chance.randrange(len(content))] = chance.choice(b'<>"/& a\0\xff')
        files[f"{number}.xml"] = bytes(content)
    results = read(probe, files)
    assert results.tests and results.notes


def test_what_a_runner_has_reported_is_not_counted_twice(probe):
    known = (
        ReportedTest(id="1", outcome="passed", names=("cart", "adds one")),
        ReportedTest(id="2", outcome="passed", names=("TestSum",), case="two_items"),
    )
    spellings = ("cart adds one", "cart &gt; adds one", "TestSum/two_items", "another")
    files = {f"{number}.xml": ONE % name for number, name in enumerate(spellings)}
    results = read(probe, files, RunResults(runners=("jest", "go test"), tests=known))
    assert [test.id for test in results.tests] == ["s::another"]


def test_a_search_that_is_cut_says_so(probe, monkeypatch):
    monkeypatch.setattr(junit, "MAX_ENTRIES", 1)
    assert "stopped after 1 files" in read(probe, {"a/b.xml": ONE % "a"}).notes[0]


def test_a_report_that_the_command_names_outside_the_project(site):
    site.write("a.txt", ONE % "a")
    command = f"cp a.txt {'/tmp' if site.backend == 'bubblewrap' else site.shell.tmp}/out.xml"
    assert outcomes(asyncio.run(run_check(site.shell, command, timeout=60))) == {"s::a": "passed"}
