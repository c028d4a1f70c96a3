import re
import subprocess
import sys

from support.agent import call, calls, results, say
from support.cli import run_script
from support.docs import ROOT, blocks
from support.proving import BUGGY, TESTS, Repository


def test_the_library_example(user, model):
    server = model(calls(*(("delete_branch", {"name": n}) for n in ("old", "main"))), say("Tidy."))
    [example] = blocks("README.md")
    assert subprocess.check_output([sys.executable, "-c", example], env=user.env) == b"Tidy.\n"
    assert results(server) == ["Deleted old.", "Error: not main"]


def test_the_first_commands(user, model):
    Repository(user).commit({"stats.py": BUGGY, "test_stats.py": TESTS})
    model(call("edit", path="stats.py", old="(len(numbers) + 1)", new="len(numbers)"), say())
    result = run_script(user, "set -e\n" + blocks("README.md", "sh")[1].partition("\n")[2])
    assert result.returncode == 0, result.stderr
    [report] = blocks("README.md", "text")
    assert report in result.stderr and report in result.stdout  # of `ask`, and of `prove`
    assert "+    return sum(numbers) / len(numbers)" in result.stdout
    assert (user.project / "stats.py").read_text() == BUGGY


def test_every_link_leads_somewhere_and_every_page_is_listed():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    for page in pages:
        prose = re.sub(r"(?ms)^```.*?^```|`[^`\n]*`", "", page.read_text())
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name} links to {target}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", path.read_text().lower())
                slugs = [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
                assert anchor in slugs, f"{page.name} links to {target}#{anchor}"
    assert all(f"(docs/{page.name})" in pages[0].read_text() for page in pages[1:])
