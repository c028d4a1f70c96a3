"""The project's files that a runner loads before its tests, because its settings name them."""

import contextlib
import os
import re
from pathlib import Path

from elelem.proof.change import file_names
from elelem.proof.change.check_steps import CheckSteps, Reader

_KEYS = (
    "setupFiles|setupFilesAfterEnv|globalSetup|globalTeardown|testEnvironment|testRunner"
    "|testResultsProcessor|testSequencer|snapshotSerializers|pytest_plugins"
)
_VALUE = r"""["']? *[:=]\s*(\[[^\]]*\]|\([^)]*\)|[^\n,]*)"""
_SETTING = re.compile(rf"\b(?:{_KEYS}){_VALUE}")
_MOCHA_SETTING = re.compile(rf"\b(?:require|file){_VALUE}")  # in package.json these mean exports
_OPTION = re.compile(r"""[\s"'](?:--require|--import|--file|--setupFiles\w*|-r|-p)[ =]([\w./-]+)""")
_STRING = re.compile(r"""["'`]([^"'`\n]+)["'`]""")


class Preloaded:
    def __init__(self, root: Path, steps: CheckSteps, read: Reader) -> None:
        names = []
        with contextlib.suppress(OSError):
            names = [*os.listdir(root), "tests/conftest.py", "test/mocha.opts"]
        is_settings = (
            file_names.is_runner_hook,
            file_names.is_manifest,
            file_names.is_tool_settings,
        )
        contents = (read(name) or b"" for name in names if any(test(name) for test in is_settings))
        text = "\n".join([*(f" {step.text}" for step in steps.steps), *map(os.fsdecode, contents)])
        mocha = b"".join(read(name) or b"" for name in names if name.startswith(".mocharc"))
        values = [*_SETTING.findall(text), *_MOCHA_SETTING.findall(os.fsdecode(mocha))]
        named = [name for value in values for name in _STRING.findall(value)]
        self._names = {
            os.path.normpath(name.removeprefix("<rootDir>/"))
            for name in (*named, *_OPTION.findall(text))
        }

    def __contains__(self, path: str) -> bool:
        """A library of matchers, or a pytest plugin, loads its own product in this way."""
        stem = os.path.splitext(path)[0]
        spellings = {path, stem, stem.removesuffix("/index"), stem.replace("/", ".")}
        is_product = re.match(r"(src|lib|dist|index)\b|pytest_", path) and not re.search(
            r"(?i)setup|\btests?\b", path
        )
        return (
            file_names.is_source(path) and not is_product and not spellings.isdisjoint(self._names)
        )
