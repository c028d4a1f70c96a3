"""Swaps the test settings in a project's manifest. What cannot be parsed raises ValueError."""

import configparser
import copy
import io
import json
import re
import tomllib
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any

_Table = dict[str, Any]
_Keys = tuple[str, ...]

_PYTHON_TOOLS = """
    pytest pytest_env pytest-env pytest-enabler unittest nosetests nose2 green ward behave doctest
    xdoctest hypothesis coverage diff_cover slipcover mutmut tox nox
    ruff flake8 pylint pycodestyle pep8 pydocstyle pydoclint pyflakes pylama bandit black isort yapf
    codespell vulture deptry interrogate importlinter refurb
    mypy pydantic-mypy pyright basedpyright pyrefly pytype ty zuban
    poe taskipy invoke aliases
""".split()  # noqa: SIM905
# Keys are parted by spaces, and * stands for any one.
_PYPROJECT = (
    *(f"tool {name}" for name in _PYTHON_TOOLS),
    "tool pdm scripts",
    "tool rye scripts",
    "tool pixi tasks",
    "tool pixi feature * tasks",
    "tool hatch envs * scripts",
    "tool hatch envs * extra-scripts",
    "tool hatch envs * env-vars",
    "tool hatch envs * matrix",
    "tool hatch envs * default-args",
    "tool hatch envs * extra-args",
    "project entry-points pytest11",
    "tool poetry plugins pytest11",
)
_PACKAGE_JSON = """
    scripts config wireit nx jest jest-junit mocha ava tap jasmine karma vitest c8 nyc borp babel
    eslintConfig eslintIgnore xo standard ts-standard semistandard prettier stylelint jshintConfig
    tsd typeCoverage
""".split()  # noqa: SIM905
_TARGET_FLAGS = ("test", "doctest", "harness")
_CARGO = (
    "test",
    "package autotests",
    "profile test",
    "lints",
    "workspace lints",
    *(f"lib {flag}" for flag in _TARGET_FLAGS),
    *(f"profile dev {flag}" for flag in ("debug-assertions", "overflow-checks")),  # tests inherit
)


def swap_pyproject(code: bytes, tests: bytes) -> bytes:
    ours, theirs = tomllib.loads(code.decode()), tomllib.loads(tests.decode())
    return _as_toml(code, ours, _swapped(ours, theirs, _PYPROJECT))


def swap_cargo_toml(code: bytes, tests: bytes, exists: Callable[[str], bool]) -> bytes:
    ours, theirs = tomllib.loads(code.decode()), tomllib.loads(tests.decode())
    wanted = _swapped(ours, theirs, _CARGO)
    for kind in ("bin", "example", "bench"):
        others = {str(target.get("name")): target for target in _list(theirs, (kind,), dict)}
        for target in _list(wanted, (kind,), dict):
            if (other := others.get(str(target.get("name")))) is not None:
                for flag in _TARGET_FLAGS:
                    _put(target, (flag,), other.get(flag))
    if "workspace" in ours and "workspace" in theirs:
        dropped = _restore_members(wanted, theirs, ("workspace", "members"), "Cargo.toml", exists)
        if excluded := _list(wanted, ("workspace", "exclude"), str):
            members = _list(theirs, ("workspace", "members"), str)
            before = _list(theirs, ("workspace", "exclude"), str)
            wanted["workspace"]["exclude"] = [
                each
                for each in excluded
                if each in before or not (each in dropped or _is_globbed(each, members))
            ]
        defaults = ("workspace", "default-members")
        if _get(theirs, defaults) is None:
            _put(wanted, defaults, None)
        elif _get(wanted, defaults) is not None:
            _restore_members(wanted, theirs, defaults, "Cargo.toml", exists)
    return _as_toml(code, ours, wanted)


def swap_package_json(code: bytes, tests: bytes, exists: Callable[[str], bool]) -> bytes:
    ours, theirs = json.loads(code), json.loads(tests)
    if not isinstance(ours, dict) or not isinstance(theirs, dict):
        raise ValueError("package.json holds no object")
    wanted = _swapped(ours, theirs, tuple(_PACKAGE_JSON))
    if isinstance(ours.get("workspaces"), list):
        _restore_members(wanted, theirs, ("workspaces",), "package.json", exists)
    if wanted == ours:
        return code
    return json.dumps(wanted, indent=2, ensure_ascii=False).encode() + b"\n"


def swap_setup_cfg(code: bytes, tests: bytes) -> bytes:
    ours, theirs = _sections(code), _sections(tests)
    wanted = copy.deepcopy(ours)
    for name in dict.fromkeys([*ours, *theirs]):
        # As in [tool:pytest], [coverage:run], [mypy-pkg.*] and [pylint.format].
        tool = re.split(r"[:.-]", name.removeprefix("tool:"))[0]
        if tool in _PYTHON_TOOLS or tool in ("testenv", "test", "DEFAULT"):
            _put(wanted, (name,), theirs.get(name))
    plugins = ("options.entry_points", "pytest11")
    _put(wanted, plugins, _get(theirs, plugins))
    if wanted == ours:
        return code
    parser, text = _ini_parser(), io.StringIO()
    parser.read_dict(wanted)
    parser.write(text)
    return text.getvalue().encode()


def _ini_parser() -> configparser.RawConfigParser:
    parser = configparser.RawConfigParser(default_section="\0")
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    return parser


def _sections(content: bytes) -> _Table:
    parser = _ini_parser()
    try:
        parser.read_string(content.decode())
    except configparser.Error as error:
        raise ValueError(str(error)) from error
    return {name: dict(parser[name]) for name in parser.sections()}


def _swapped(ours: _Table, theirs: _Table, patterns: tuple[str, ...]) -> _Table:
    wanted = copy.deepcopy(ours)
    for pattern in (tuple(each.split()) for each in patterns):
        for keys in [*_matches(ours, pattern), *_matches(theirs, pattern)]:
            _put(wanted, keys, _get(theirs, keys))
    return wanted


def _restore_members(
    wanted: _Table, theirs: _Table, keys: _Keys, manifest: str, exists: Callable[[str], bool]
) -> list[str]:
    """Add the members that only `theirs` lists, and return them."""
    members = _list(wanted, keys, str)
    dropped = [
        member
        for member in _list(theirs, keys, str)
        if member not in members and ("*" in member or exists(f"{member}/{manifest}"))
    ]
    if dropped:
        _put(wanted, keys, members + dropped)
    return dropped


def _is_globbed(folder: str, members: list[str]) -> bool:
    return folder in members or f"{folder.rpartition('/')[0]}/*".lstrip("/") in members


def _matches(value: object, pattern: _Keys) -> Iterator[_Keys]:
    if not pattern:
        yield ()
    elif isinstance(value, dict):
        for key in value:
            if pattern[0] in (key, "*"):
                yield from ((key, *rest) for rest in _matches(value[key], pattern[1:]))


def _get(value: Any, keys: _Keys) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _list(table: _Table, keys: _Keys, kind: type) -> list[Any]:
    value = _get(table, keys)
    return [each for each in value if isinstance(each, kind)] if isinstance(value, list) else []


def _put(table: _Table, keys: _Keys, value: object) -> None:
    """None removes the key, and the tables that held nothing else."""
    first, rest = keys[0], keys[1:]
    if value == _get(table, keys):
        return
    if rest:
        if not isinstance(table.setdefault(first, {}), dict):
            raise ValueError(f"{first} is no table")
        _put(table[first], rest, value)
        if not table[first]:
            del table[first]
    elif value is None:
        del table[first]
    else:
        table[first] = value


def _as_toml(code: bytes, ours: _Table, wanted: _Table) -> bytes:
    """`wanted`, in the layout of `code`: scripts read a version from such a file by its line."""
    if wanted == ours:
        return code
    import tomlkit
    from tomlkit.exceptions import TOMLKitError

    try:
        document = tomlkit.parse(code.decode())
        _edit(document, ours, wanted)
        if tomllib.loads(text := document.as_string()) == wanted:
            return text.encode()
    except (TOMLKitError, ValueError, LookupError):
        pass
    # An edit among dotted keys, or in a table that comes in several pieces, can go astray.
    return tomlkit.dumps(wanted).encode()


def _edit(document: MutableMapping[str, Any], ours: _Table, wanted: _Table) -> None:
    for key in sorted(ours.keys() - wanted.keys()):
        del document[key]
    for key, value in wanted.items():
        if value == ours.get(key):
            continue
        if isinstance(value, dict) and isinstance(ours.get(key), dict):
            _edit(document[key], ours[key], value)
        else:
            document[key] = value
