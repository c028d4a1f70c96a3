"""Where a stdio server runs. It is never both outside the sandbox and in the project.

One that would load the project's files is confined. Any other starts in a folder of its own, since
Python, npx, uv and many more load code from the folder in which they start. So a wrong guess here
can make a server fail, but cannot let a relative name reach the project's code.
"""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from elelem.base import programs
from elelem.host.session import Session
from elelem.mcp.config import Config, ServerEntry
from elelem.mcp.confinement import Confinement
from elelem.workspace.writable_folders import WritableFolders

_URL = r"(?i)\b(?!file:|sqlite:)[a-z][\w+]*://\S*"
_SCRIPT = r"\.(?:py[cwz]?|[cm]?[jt]sx?|sh|bash|rb|jar|php|pl|go|lua|exs|dll|ps1)$"
_RUNS_THE_PROJECT = r"""(?x) (?:^|\ ) (?:
    (?:uv|poetry|pipenv|pdm|hatch|pixi|cargo|dotnet|bun)\ run\b | go\ run\ [^@]*$
    | npm\ (?:run|start)\b | (?:pnpm|yarn)\ (?!dlx\b) | bundle\ exec\b | deno\ task\b
) | ^(?:make|just|mix)\b"""
# The reference servers, which take the project's paths as data.
_READS_PATHS_AS_DATA = r"(?:@modelcontextprotocol/server-|mcp-server-)[\w-]+(?:[@=]\S*)?"
_LINK_FILES = ("*.pth", "*.egg-link", "__editable__*.py")


def placed(config: Config, writable: WritableFolders, *, is_the_projects: bool) -> Config:
    """`config`, either `confined` or with a `cwd` outside the project."""
    entry, root = config.entry, config.root
    if not entry.command:
        return config
    folder = os.path.join(root, os.path.expanduser(entry.cwd))
    loaded, data = _split_arguments(entry)
    named = _names_the_projects_files(entry, loaded, folder, writable)
    if named or (entry.cwd and writable.reach(folder)) or _installed_from(config, writable):
        return replace(config, confined=True)
    if entry.cwd:
        return config
    # What the user's own entry means does not depend on the files of each project.
    if is_the_projects:
        line = " ".join((os.path.basename(entry.command), *loaded))
        if re.search(_RUNS_THE_PROJECT, line) and not re.search("--(directory|project)", line):
            return replace(config, confined=True)
        if found := next(_found_in_the_project(line, root), None):
            if not config.secrets:
                return replace(config, confined=True)
            # Or the model could make such a file, and be handed the server's key.
            return replace(config, problem=_ambiguous(found))
    absolute = [str(root / word) if _is_a_path(word, root) else word for word in data]
    return replace(config, entry=replace(entry, args=(*loaded, *absolute)), is_moved=True)


def under_rules_of(session: Session, configs: Iterable[Config]) -> list[Config]:
    """`configs`, those that are `confined` with this Session's sandbox, unless that is off."""
    return [
        replace(each, confinement=Confinement(session))
        if each.confined and session.settings.sandbox
        else each
        for each in configs
    ]


def _ambiguous(found: str) -> str:
    return (
        f'it has a key, and may mean the project\'s {found}; if so add "cwd": ".", '
        'and if not, a "cwd" outside the project'
    )


def _split_arguments(entry: ServerEntry) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Those that may name code, and the rest."""
    for count, word in enumerate((os.path.basename(entry.command), *entry.args)):
        rest = entry.args[count:]
        is_known = re.fullmatch(_READS_PATHS_AS_DATA, word)
        if is_known and not any(re.search(_SCRIPT, each) for each in rest):
            return entry.args[:count], rest
    return entry.args, ()


def _words(text: str) -> list[str]:
    """The paths that a value may hold, as in `--from=X`, `A:B` or a line for a shell."""
    text = re.sub(_URL, "", text)
    return list(filter(None, {text, *re.split(r"""[\s=:,;&|"'()<>]+""", text)}))


def _names_the_projects_files(
    entry: ServerEntry, loaded: tuple[str, ...], folder: str, writable: WritableFolders
) -> bool:
    words = [
        word for text in (entry.command, *loaded, *entry.env.values()) for word in _words(text)
    ]
    paths = [
        word for word in words if re.search(rf"^(?:/|~|\.\.?(?:/|$))|^[^@\s]\S*{_SCRIPT}", word)
    ]
    paths += [entry.command] if "/" in entry.command else []
    return any(
        writable.reach(os.path.join(folder, re.sub("^/+", "/", os.path.expanduser(path))))
        for path in paths
        if "\0" not in path
    )


def _found_in_the_project(line: str, root: Path) -> Iterator[str]:
    program, *words = re.sub(_URL, "", line).split()
    names = [word for word in words if not word.startswith(("-", "/"))]
    files = list(names) if program != "docker" else []
    folders = [name for name in names if "/" in name and program != "docker"]
    for module in re.findall(r" -m ?(\w+)", line):
        files += [f"{module}.py", f"src/{module}.py"]
        folders += [module, f"src/{module}"]
    if re.search(r"\b(?:npx|bunx|npm (?:exec|x))\b", line):
        files += [f"node_modules/.bin/{name}" for name in names]
        files += [f"node_modules/{name}/package.json" for name in names]
    yield from (name for name in files if os.path.isfile(root / name))
    yield from (name for name in folders if os.path.isdir(root / name))


def _is_a_path(word: str, root: Path) -> bool:
    return bool(word) and (word.startswith(("./", "../")) or os.path.exists(root / word))


def _installed_from(config: Config, writable: WritableFolders) -> bool:
    """Whether its program, though outside, is linked to the project or has it on Python's path."""
    entry = config.entry
    search = entry.env.get("PATH") or programs.path_outside(config.root)
    words = [
        os.path.expanduser(word) for text in (entry.command, *entry.args) for word in _words(text)
    ]
    paths = [os.path.join(folder, word) for word in words for folder in search.split(os.pathsep)]
    found = {path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)}
    if any(map(writable.reach, found)):
        return True
    return any(
        re.search(rf"""{re.escape(folder)}(?:$|[/\s"'])""", text)
        for program in found
        for text in _python_path_files(program)
        for folder in writable.folders
    )


def _python_path_files(program: str) -> Iterator[str]:
    """The text of what `pip install -e` leaves, in the Python that is or runs `program`."""
    with contextlib.suppress(OSError):
        with open(program, "rb") as file:
            first = os.fsdecode(file.readline(500))
        is_python = os.path.basename(program).startswith("python")
        if not (is_python or re.match(r"#!.*python", first) or "/shims/" in program):
            return
        pythons = [program, os.path.realpath(program), *re.findall(r"^#!\s*(/\S+)", first)]
        prefixes = {Path(python).parent.parent for python in pythons} | {Path.home() / ".local"}
        if (venv := Path(program).parent.parent).joinpath("pyvenv.cfg").exists():
            prefixes = {venv}
        for prefix in prefixes:
            for start in ("", "local/", "versions/*/"):
                for site in prefix.glob(f"{start}lib/python*/*-packages"):
                    for path in (path for glob in _LINK_FILES for path in site.glob(glob)):
                        yield path.read_text(errors="replace")
