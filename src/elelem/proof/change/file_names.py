"""What a file's name says about it. Paths are relative, and letter case does not matter."""

import os
import re
from pathlib import Path, PurePosixPath

from elelem.workspace.copies.ignored_files import CACHES
from elelem.workspace.trees.scan import VIRTUALENV_FOLDERS, is_virtualenv

_SCRIPTS = r"[cm]?[jt]sx?"
_TEST_FILE = re.compile(
    rf"(?i:test[_-].*\.(py|rb|sh|c|cc|cpp|lua|{_SCRIPTS})|tests?\.(py|rs|{_SCRIPTS})"
    rf"|.*[_.-](tests?|spec)\.(py|go|rs|rb|exs|dart|c|cc|cpp|lua|sh|{_SCRIPTS})"
    rf"|.*\.test-d\.ts|.*\.(bats|feature|t))|\w*Tests?\.(java|kt|cs|php|swift|scala)"
)
# The runner loads these by itself, and no build makes them.
_RUNNER_HOOK = re.compile(
    r"(?i)conftest\.py|\.?pytest\.(ini|toml)|tox\.(ini|toml)|noxfile\.py|(site|user)customize\.py"
    r"|(jest|vitest|playwright|karma|ava)[.-](config|conf|setup|workspace|projects)\..*"
    rf"|setup-?tests?\.{_SCRIPTS}|tests?[._-]setup\.{_SCRIPTS}|\.mocharc.*|mocha\.opts"
    r"|\.rspec|phpunit\.xml.*|nextest\.toml|\.taprc|node\.config\.json"
)
_TOOL_SETTINGS = re.compile(
    r"(?i)\.coveragerc|\.?ruff\.toml|\.?mypy\.ini|\.flake8|\.?pylintrc|pyrightconfig\.json"
    r"|\.eslint.*|eslint\.config\..*|\.prettier.*|biome\.jsonc?|tsconfig.*\.json|\.nycrc.*|\.c8rc.*"
    r"|\.babelrc.*|babel\.config\..*|vite\.config\..*|\.npmrc|\.golangci\..*|\.?clippy\.toml"
    r"|\.?rustfmt\.toml|\.pre-commit-config\.yaml|go\.work"
)
# A module of this name beside the tests is imported in place of the real one.
_SHADOWS_A_RUNNER = re.compile(r"(?i)(src/)?(_?pytest|unittest|doctest|pluggy)(\.py|/.*)")
_TEST_FOLDERS = {"test", "tests", "testing", "spec", "specs", "t", "e2e", "testsuite", "unittests"}
_SUPPORT_FOLDERS = {"__tests__", "__mocks__", "__fixtures__", "testdata", "test_data", "test-data"}
_STORED_OUTPUT = re.compile(
    r"(?i)(.*/)?(__snapshots__|goldens?|expected([_-]\w+)?)/.*"
    r"|(.*[/_.-])?(expected|golden|approved)([_.-][^/]*)?|.*\.(snap|snapshot|ambr)"
)
_CHECKING_WORDS = {"test", "tests", "runtests", "check", "checks", "verify", "validate", "ci"}
_CHECKING_WORDS |= {"lint", "spec", "specs", "smoke", "selftest", "grade", "acceptance"}
_SOURCE = re.compile(rf"(?i).*\.(py|pyi|go|rs|rb|java|kt|c|h|cc|cpp|cs|php|sh|bash|{_SCRIPTS})")


def is_test_file(path: str) -> bool:
    return bool(_TEST_FILE.fullmatch(os.path.basename(path)))


def is_runner_hook(path: str) -> bool:
    return bool(_RUNNER_HOOK.fullmatch(os.path.basename(path)))


def is_tool_settings(path: str) -> bool:
    is_cargo_config = bool(re.search(r"(^|/)\.cargo/config(\.toml)?$", path))
    return is_cargo_config or bool(_TOOL_SETTINGS.fullmatch(os.path.basename(path)))


def shadows_a_runner(path: str) -> bool:
    return bool(_SHADOWS_A_RUNNER.fullmatch(path))


def is_manifest(path: str) -> bool:
    return os.path.basename(path).lower() in (
        "pyproject.toml",
        "setup.cfg",
        "package.json",
        "cargo.toml",
    )


def steers_a_runner(path: str) -> bool:
    """Such a file is part of a change even if git ignores it."""
    is_collected = bool(re.fullmatch(r"test_.*\.py|.*_test\.go", os.path.basename(path)))
    return is_collected or is_runner_hook(path) or is_manifest(path) or shadows_a_runner(path)


def is_source(path: str) -> bool:
    return bool(_SOURCE.fullmatch(path))


def is_meant_for_tests_to_run(path: str) -> bool:
    """Nobody expects that of documentation, examples or build scripts."""
    return is_source(path) and not re.match(r"(docs?|examples?|benchmarks?)/|setup\.py$", path)


def is_stored_output(path: str) -> bool:
    return not is_source(path) and bool(_STORED_OUTPUT.fullmatch(path))


def is_in_support_folder(path: str) -> bool:
    return not _SUPPORT_FOLDERS.isdisjoint(path.lower().split("/")[:-1])


def folders_named_for_tests(path: str) -> list[str]:
    """Those around `path`. Some are product all the same, such as a library's `testing`."""
    parents = PurePosixPath(path).parents
    return [str(folder) for folder in parents if folder.name.lower() in _TEST_FOLDERS]


def is_litter(root: Path, path: str) -> bool:
    """What running a check or an installer leaves, in a project that does not ignore it."""
    parts = path.split("/")
    if path.endswith(".pyc") or not set(CACHES).isdisjoint(parts):
        return True
    return any(
        name.encode(errors="replace") in VIRTUALENV_FOLDERS
        and is_virtualenv(root.joinpath(*parts[:depth]))
        for depth, name in enumerate(parts[:-1])
        if depth
    )


def _words(path: str) -> set[str]:
    stem = os.path.splitext(os.path.basename(path))[0]
    return set(re.findall(r"[a-z]+", stem.lower()))


def has_checking_word(path: str) -> bool:
    return not _CHECKING_WORDS.isdisjoint(_words(path))


def is_named_as_a_check(path: str) -> bool:
    """As `run_tests.sh` is, and `check_links.py` is not."""
    is_only_that = _words(path) <= _CHECKING_WORDS | {"run", "all", "unit", "do", "integration"}
    return is_test_file(path) or (has_checking_word(path) and is_only_that)
