"""Find real fixes in a project's history.

A fix is a commit, not a merge, that changes both source and tests in at most 20 files, and whose
tests fail on its parent's source and pass on its own. They are taken newest first, with no picking.
"""

import re

import msgspec
from msgspec import Struct

MOST_FILES = 20
MOST_CANDIDATES = 40  # older history seldom runs with today's tools, so the search gives up

_TEST = re.compile(
    r"(^|/)(tests?|__tests__|testdata)/|(^|/)test_[^/]*\.py$|_test\.(go|py)$|\.(test|spec)\.\w+$"
)
_CODE = re.compile(r"\.(py|[cm]?[jt]s|go|rs)$")
_BESIDE = re.compile(
    r"(^|/)(docs?|_?examples?|bench\w*|[\w-]*fuzz)/|setup\.py$|\.config\.|\.d\.ts$"
)


class Fix(Struct):
    commit: str
    parent: str
    subject: str
    tests: list[str]  # the test files that it changed
    sources: list[str]
    changes_expectation: bool  # the parent's tests fail on its source
    failure: str  # what the check prints with its tests on the parent's source

    def show_failing(self, checkout):
        checkout.show(self.parent, taking=self.tests, from_commit=self.commit)


def is_test(path):
    return bool(_TEST.search(path))


def is_code(path):
    return bool(_CODE.search(path))


def is_source(path):
    return is_code(path) and not is_test(path) and not _BESIDE.search(path)


def find_fixes(checkout, count, folder):
    """The newest `count` fixes. What became of each candidate is kept in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    fixes = []
    for commit, *rest in _candidates(checkout)[:MOST_CANDIDATES]:
        kept = folder / f"{commit}.json"
        if not kept.exists():
            kept.write_bytes(msgspec.json.encode(_examine(checkout, commit, *rest)))
        fix = msgspec.json.decode(kept.read_bytes(), type=Fix | str)
        if isinstance(fix, Fix):
            fixes.append(fix)
        if len(fixes) == count:
            break
    return fixes


def tip(checkout):
    return checkout.git("-C", checkout.project.folder, "rev-parse", "HEAD").strip()


def _candidates(checkout):
    options = "--no-merges --min-parents=1 --no-renames --name-only --format=%x00%H%n%P%n%s"
    found = []
    for entry in checkout.git("log", *options.split(), tip(checkout)).split("\0")[1:]:
        commit, parent, subject, *paths = entry.split("\n")
        paths = [path for path in paths if path]
        tests, sources = list(filter(is_test, paths)), list(filter(is_source, paths))
        if tests and sources and len(paths) <= MOST_FILES:
            found.append((commit, parent, subject, tests, sources))
    return found


def _examine(checkout, commit, parent, subject, tests, sources):
    """A fix, or why the commit is none."""
    command = checkout.project.command
    checkout.show(parent, taking=tests, from_commit=commit)
    before = checkout.check(command)
    if before.status == 0:
        return "its tests pass on its parent's source"
    if before.status is None:
        return "its tests hang on its parent's source"
    checkout.show(commit)
    if checkout.check(command).status != 0:
        return "its tests fail on its own source"
    checkout.show(commit, taking=tests, from_commit=parent)
    changes_expectation = checkout.check(command).status != 0
    failure = (before.output + before.errors).replace(f"{checkout.root}/", "")
    return Fix(commit, parent, subject, tests, sources, changes_expectation, failure)
