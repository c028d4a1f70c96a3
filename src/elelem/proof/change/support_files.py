"""Helpers and data that serve only the tests, though they lie outside the tests' folders."""

import itertools
import os
import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from elelem.proof.change import file_names
from elelem.proof.change.project_files import read_file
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


class SupportFiles:
    """`is_test` says whether a source file is known to be on the tests' side."""

    def __init__(self, root: Path, is_test: Callable[[str], bool]) -> None:
        self._root, self._is_test = root, is_test

    def has_helper(self, path: str, content: bytes) -> bool:
        """A library's own `testing` module is product, and has tests that are named for it."""
        named = _HELPER.fullmatch(path)
        named = named or (_MAY_BE_A_HELPER.fullmatch(path) if _ASSERTS.search(content) else None)
        if not (named and file_names.is_source(path)):
            return False
        name, stem = named[2], Path(path).stem
        own_tests = re.compile(
            rf"(?i)test_({name}|{re.escape(stem)})\.|({name}|{re.escape(stem)})[._](test|spec)\."
        )
        tests = (os.path.basename(each) for each in self._sources if self._is_test(each))
        return not any(map(own_tests.match, tests)) and self._only_tests_name(name, path)

    def has_data(self, path: str) -> bool:
        """A file that tests examine, such as a configuration, is product all the same."""
        if file_names.is_source(path):
            return False
        if cases := _CASES.fullmatch(path):
            return self._only_tests_name(cases[2], path)
        is_data = _DATA.fullmatch(path) and not _PRODUCTS_DATA.search(path)
        folder = os.path.basename(os.path.dirname(path))
        if not is_data or (folder and self._is_named_by_product(folder, path)):
            return False
        return self._only_tests_name(os.path.basename(path), path, using_product=True)

    @cached_property
    def _sources(self) -> list[str]:
        paths = (str(path.relative_to(self._root)) for path in ignore.walk(self._root))
        wanted = (
            p for p in paths if file_names.is_source(p) and not file_names.is_litter(self._root, p)
        )
        return list(itertools.islice(wanted, _SOURCES_SEARCHED))

    def _naming(self, name: str, paths: list[str]) -> list[str]:
        """Those that import it, or have it in a string."""
        word = re.escape(os.fsencode(name))
        mention = re.compile(
            rb"""(["'`/]|\bimport [\w., ]*|\bfrom [\w.]*|\bmod )(?<!\w)%s\b""" % word
        )
        return [path for path in paths if mention.search(read_file(self._root, path) or b"")]

    def _product(self, beside: str) -> list[str]:
        return [p for p in self._sources if p != beside and not self._is_test(p)]

    def _is_named_by_product(self, name: str, path: str) -> bool:
        outside = [p for p in self._product(path) if name not in p.split("/")[:-1]]
        return bool(self._naming(name, outside))

    def _only_tests_name(self, name: str, path: str, *, using_product: bool = False) -> bool:
        tests = self._naming(name, [each for each in self._sources if self._is_test(each)])
        if not tests or self._is_named_by_product(name, path):
            return False
        # Where there is no code for a test to try, the data is what it tries.
        return not using_product or bool(self._product(path))
