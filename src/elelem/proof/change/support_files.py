"""Helpers and data that serve only the tests, though they lie outside the tests' folders."""

import itertools
import os
import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from elelem.proof.change import file_names
from elelem.proof.change.check_steps import Reader
from elelem.proof.change.project_files import read_file
from elelem.proof.edits import FileEdit
from elelem.workspace import ignore

_SOURCES_SEARCHED = 20_000
_HELPER = re.compile(
    r"(?i)(.*/)?(test(ing)?[_-]?(utils?|helpers?|support|lib|kit)|(utils?|helpers?)[_-]?test(ing)?"
    r"|fixtures?|mocks?|fakes?|matchers|assert(ion)?s?)(\.\w+|/.*)"
)
_MAY_BE_A_HELPER = re.compile(r"(?i)(.*/)?(helpers?|utils?|support|common|testing)(\.\w+|/.*)")
_ASSERTS = re.compile(rb"\bassert\b|\bassert[A-Z_.]|\bexpect\(|\bt\.(Error|Fatal)")
_CASES = re.compile(
    r"(?i)(.*[/_.-])?(fixtures?|cases|testcases|vectors|answers|baselines?|snapshots?|want|tests?)"
    r"([/_.-].*)?"
)
_DATA = re.compile(r"(?i).*\.(json|jsonl|csv|tsv|txt|out|dat|xml)")
_PRODUCTS_DATA = re.compile(
    r"(?i)config|setting|schema|manifest|requirements|package|locale|version"
)
_MENTION = re.compile(rb"""(?:["'`/]|\b(?:from|mod) +)([\w.-]+)|\bimport +([\w., ]+)""")


class SupportFiles:
    """`is_test` says whether a source file is known to be on the tests' side.

    The product is read as it was, so that no change can claim a file by naming it.
    """

    def __init__(self, root: Path, is_test: Callable[[str], bool], read_old: Reader) -> None:
        self._root, self._is_test, self._read_old = root, is_test, read_old

    def has_helper(self, edit: FileEdit) -> bool:
        """A library's own `testing` module is product, and has tests that are named for it."""
        path = edit.path
        named = _HELPER.fullmatch(path)
        if not named and _ASSERTS.search(edit.old or b""):
            named = _MAY_BE_A_HELPER.fullmatch(path)
        if not (named and edit.old and file_names.is_source(path)):
            return False
        names = f"({named[2]}|{re.escape(Path(path).stem)})"
        own_tests = re.compile(rf"(?i)test_{names}\.|{names}[._](test|spec)\.")
        tests = (os.path.basename(each) for each in self._sources if self._is_test(each))
        return not any(map(own_tests.match, tests)) and self._only_tests_name(named[2], edit)

    def has_data(self, edit: FileEdit) -> bool:
        """A file that tests examine, such as a configuration, is product all the same."""
        path, name = edit.path, os.path.basename(edit.path)
        if file_names.is_source(path):
            return False
        if file_names.is_stored_output(path):
            return not self._product_names(name, path)
        if cases := _CASES.fullmatch(path):
            return self._only_tests_name(cases[2], edit) or self._only_tests_name(name, edit)
        if not _DATA.fullmatch(path) or _PRODUCTS_DATA.search(path):
            return False
        folder = os.path.basename(os.path.dirname(path))
        # Where there is no code for a test to try, the data is what it tries.
        has_product = not all(map(self._is_test, self._sources))
        return (
            has_product
            and not self._product_names(folder, path)
            and self._only_tests_name(name, edit)
        )

    @cached_property
    def _sources(self) -> list[str]:
        paths = (str(path.relative_to(self._root)) for path in ignore.walk(self._root))
        sources = filter(file_names.is_source, paths)
        wanted = (path for path in sources if not file_names.is_litter(self._root, path))
        return list(itertools.islice(wanted, _SOURCES_SEARCHED))

    @cached_property
    def _named_before(self) -> dict[str, list[str]]:
        """For each name, the sources that imported it or had it in a string."""
        found: dict[str, list[str]] = {}
        for path in self._sources:
            for name in _names_in(self._read_old(path)):
                found.setdefault(name, []).append(path)
        return found

    @cached_property
    def _named_now(self) -> dict[bool, set[str]]:
        """By the tests, and by the product."""
        found: dict[bool, set[str]] = {True: set(), False: set()}
        for path in self._sources:
            found[self._is_test(path)] |= _names_in(read_file(self._root, path))
        return found

    def _product_names(self, name: str, path: str) -> bool:
        users = (user for user in self._named_before.get(name, ()) if user != path)
        return any(not self._is_test(user) and name not in user.split("/")[:-1] for user in users)

    def _only_tests_name(self, name: str, edit: FileEdit) -> bool:
        by_old_tests = any(map(self._is_test, self._named_before.get(name, ())))
        if edit.old is not None:
            return by_old_tests and not self._product_names(name, edit.path)
        # A new file that the old tests looked for is the work that was asked for.
        return not by_old_tests and name in self._named_now[True] - self._named_now[False]


def _names_in(source: bytes | None) -> set[str]:
    """`"../data/rows.csv"` names `data`, `rows.csv` and `rows`."""
    mentions = {os.fsdecode(one or other) for one, other in _MENTION.findall(source or b"")}
    return mentions | {part for each in mentions for part in re.split(r"[., ]+", each) if part}
