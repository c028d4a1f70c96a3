"""What a command may touch, in terms that every back end can translate."""

import contextlib
import enum
import os
import pwd
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec

from elelem.base.folders import key_places, repository_top
from elelem.workspace.network.indexes import cargo_config_with_secrets
from elelem.workspace.paths import HOME_SECRETS, Workspace
from elelem.workspace.subpaths import inside

COMMAND_SERVER = os.path.realpath(os.path.join(os.path.dirname(__file__), "command_server.py"))

_PRIVATE = ("/home", "/root", "/Users", "/tmp", "/var/tmp", "/run/user", "/run/secrets")
_WINDOWS_HOMES = "/mnt/{}/Users"  # WSL mounts each drive by its letter
# The home folder is hidden, but for these and for what PATH leads to.
TOOLCHAINS = (
    *(".pyenv", ".nvm", ".volta", ".fnm", ".bun", ".deno", ".rustup", ".cargo", ".rbenv", ".rvm"),
    *(".asdf", ".tool-versions", ".sdkman", ".ghcup", ".opam", ".nix-profile", ".virtualenvs"),
    *("go", ".m2/repository", ".nuget/packages", ".conda/envs", "miniconda3", "miniforge3"),
    *("anaconda3", "micromamba", ".local/bin", ".local/lib", ".local/include", ".local/pipx"),
    *(f".local/share/{name}" for name in ("uv/python", "uv/tools", "pipx", "mise", "fnm", "pnpm")),
    *(".local/share/virtualenvs", ".cache/pypoetry/virtualenvs", ".cache/ms-playwright"),
    ".config/mise",
)
_TOOLCHAIN_SECRETS = (".cargo/credentials",)
_GIT_CREDENTIAL = r"(?i)(token|pass|secret|auth[^o]|header|cookie|api.?key|://\S*@)"
SHARED_FOLDERS = (".local", ".local/share", ".config", ".cache", "Library")


class AccessLevel(enum.IntEnum):
    NONE = 0
    READ = 1
    WRITE = 2


class Policy(msgspec.Struct, frozen=True):
    """Paths are real and absolute, and the deepest area that holds a path decides for it."""

    areas: dict[str, AccessLevel]
    links: dict[str, str]  # symbolic links that lead from hidden areas to visible ones
    tmp: str
    network: bool = False
    read_only: bool = False
    on_trial: bool = False  # read-only, for commands that will run again if they need more
    proxy_port: int = 0  # without a network namespace, where elelem's proxy listens on 127.0.0.1
    sockets: tuple[str, ...] = ()  # where a socket file may be connected to, whoever made it
    overrides_ownership: bool = False  # root is working in a project that belongs to another user
    stand_ins: str = "/dev/null"  # a folder that may hold what to show for an unreadable path
    originals: tuple[str, ...] = ()  # the project that a private copy stands in for
    placeholders: tuple[str, ...] = ()  # hidden, but must seem to exist, or Python 3.15 complains
    unreadable: frozenset[str] = frozenset()  # read denials
    pinned: frozenset[str] = frozenset()  # read-only, inside writable areas
    fixed: frozenset[str] = frozenset()  # writable folders that cannot be moved

    def access(self, path: str) -> AccessLevel:
        return access(self.areas, path)


def access(areas: Mapping[str, AccessLevel], path: str) -> AccessLevel:
    while path not in areas:
        path = os.path.dirname(path)
    return areas[path]


def homes() -> set[str]:
    found = {os.path.expanduser("~")}
    with contextlib.suppress(KeyError):  # containers often run as a user with no name
        found.add(pwd.getpwuid(os.getuid()).pw_dir)
    return {os.path.realpath(home) for home in found if home.startswith("/")} - {"/"}


def _windows_homes() -> list[str]:
    is_wsl = "microsoft" in os.uname().release.lower()
    return [_WINDOWS_HOMES.format(drive) for drive in "cdefgh"] if is_wsl else []


def home_secrets() -> list[str]:
    names = (*HOME_SECRETS, *_TOOLCHAIN_SECRETS)
    found = [*(f"{home}/{name}" for home in homes() for name in names), *key_places()]
    existing = [*filter(os.path.exists, found), *cargo_config_with_secrets(os.environ)]
    return list(map(os.path.realpath, existing))


def secrets(workspace: Workspace) -> list[str]:
    """What no grant of a folder above opens."""
    found = home_secrets()
    if copy := workspace.private_copy:  # of a project that is, or holds, the home folder
        found += [copy.twin(path) for path in found if copy.is_original(path)]
    found += [str(workspace.state_dir)] if workspace.state_dir else []
    return [os.path.realpath(path) for path in found if os.path.exists(path)]


def lay_out(
    workspace: Workspace,
    search_path: str,
    *,
    readable: Iterable[str],
    writable: Iterable[str],
    project: Iterable[str],
) -> tuple[dict[str, AccessLevel], dict[str, str]]:
    """The areas and links of a policy. `project` is whatever any command could have written."""
    given = dict.fromkeys(readable, AccessLevel.READ)
    writable, project = list(writable), list(project)
    given = {p: a for p, a in given.items() if not any(inside(p, w) for w in writable)}
    given |= dict.fromkeys(writable, AccessLevel.WRITE)
    keys = key_places()  # not even a grant of the very folder opens these
    given = {p: a for p, a in given.items() if not any(inside(p, place) for place in keys)}
    closed = secrets(workspace)
    private = {
        os.path.realpath(p) for p in (*_PRIVATE, *homes(), *_windows_homes()) if os.path.isdir(p)
    }
    areas = {"/": AccessLevel.READ}
    areas |= {
        p: AccessLevel.NONE for p in private if not any(inside(p, folder) for folder in given)
    }
    areas |= dict.fromkeys(closed, AccessLevel.NONE) | given
    if copy := workspace.private_copy:
        # The original is hidden, so that no check can pass by reading it.
        areas |= dict.fromkeys(copy.originals, AccessLevel.NONE)
        own = filter(copy.is_original, (COMMAND_SERVER, os.path.realpath(sys.base_prefix)))
        areas |= dict.fromkeys((copy.support, *copy.shared, *own), AccessLevel.READ)
        project += copy.originals
    if os.path.isdir(output := workspace.with_commands.output) and not os.path.islink(output):
        areas[output] = AccessLevel.READ

    links: dict[str, str] = {}
    shared = private | {f"{home}/{name}" for home in homes() for name in SHARED_FOLDERS}
    for path in sorted(_toolchains(search_path, project, shared, areas)):
        real = os.path.realpath(path)
        if real in shared or any(inside(real, secret) for secret in closed):
            continue
        if access(areas, real) is AccessLevel.NONE:
            areas[real] = AccessLevel.READ
        links |= _links_along(path)
    links |= _links_along(os.path.expanduser("~"))
    for denied in _denied_elsewhere(workspace):
        if not any(inside(denied, folder) for folder in project):
            areas[denied] = AccessLevel.NONE

    needed = {"/": areas.pop("/")}
    for path in sorted(areas):
        if access(needed, path) is not areas[path]:
            needed[path] = areas[path]
    return needed, {
        link: to for link, to in links.items() if access(needed, link) is AccessLevel.NONE
    }


def git_top(folder: str) -> str | None:
    """Like git, this passes over a `.git` that is a broken link."""
    top = repository_top(Path(folder))
    while top and not os.path.exists(top / ".git"):
        top = repository_top(top.parent) if top != top.parent else None
    return str(top) if top else None


def repository(root: str) -> tuple[str, list[str]] | None:
    """The top of the repository that holds `root`, and those of its git folders that lie outside.

    A `.git` file may come with a download and name any folder, so that folder must point back.
    """
    if (top := git_top(root)) is None:
        return None
    climbed = {str(folder) for folder in Path(root).parents if folder.is_relative_to(top)}
    if climbed & {"/", *_PRIVATE, *homes()}:
        return None
    marker = f"{top}/.git"
    if os.path.isdir(marker):
        return top, [marker] if top != root and not os.path.islink(marker) else []
    folder = _named_in(marker, r"gitdir: (.+)", top)
    if folder is None or inside(folder, root):
        return top, []
    common = os.path.dirname(os.path.dirname(folder))
    if _named_in(f"{folder}/gitdir", "(.+)", folder) == marker:
        return top, [common] if _named_in(f"{folder}/commondir", "(.+)", folder) == common else []
    is_submodule = _named_in(f"{folder}/config", r"\sworktree = (.+)", folder) == top
    return top, [folder] if is_submodule else []


def _named_in(file: str, pattern: str, start: str) -> str | None:
    if not os.path.isfile(file) or not os.access(file, os.R_OK):
        return None
    with open(file, errors="replace") as text:
        found = re.search(pattern, text.read(1 << 16).replace("\0", ""))
    return os.path.realpath(os.path.join(start, found[1])) if found else None


def _toolchains(
    search_path: str, project: list[str], shared: set[str], areas: Mapping[str, AccessLevel]
) -> set[str]:
    def installation(folder: str) -> str:
        parent, name = os.path.split(folder)
        whole = name in ("bin", "sbin", "shims", "condabin")
        return parent if whole and os.path.realpath(parent) not in shared else folder

    def trusted(path: str) -> bool:
        # A command could aim a link in the project at anything, for the next jail to open up.
        steps = (path, os.path.realpath(path), *_links_along(path))
        return not any(inside(step, folder) for step in steps for folder in project)

    found = {f"{home}/{name}" for home in homes() for name in TOOLCHAINS}
    # libgit2, which cargo uses, ignores GIT_CONFIG_GLOBAL and fails on a config it cannot read.
    configs = (
        f"{home}/{name}" for home in homes() for name in (".gitconfig", ".config/git/config")
    )
    found |= {config for config in configs if not _named_in(config, _GIT_CREDENTIAL, "/")}
    found |= {sys.prefix, sys.base_prefix, os.path.realpath(sys.executable), COMMAND_SERVER}
    found |= {os.environ.get(name, "") for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "JAVA_HOME")}
    for folder in {os.path.normpath(entry) for entry in search_path.split(os.pathsep)}:
        if not (folder.startswith("/") and os.access(folder, os.R_OK) and os.path.isdir(folder)):
            continue
        if trusted(folder) and access(areas, folder) is AccessLevel.NONE:
            # A folder that merely has a bin in it, such as a scratch folder, is no installation.
            whole = installation(folder)
            found.add(whole if _has_libraries(whole) else folder)
            with os.scandir(folder) as programs:
                targets = {os.path.realpath(p.path) for p in programs if p.is_symlink()}
            for target in targets:
                whole = installation(os.path.dirname(target))
                found.add(whole if _has_libraries(whole) else target)
    return {p for p in found if p.startswith("/") and os.path.exists(p) and trusted(p)}


def _has_libraries(folder: str) -> bool:
    signs = ("lib", "lib64", "libexec", "share", "pkg", "versions", "node_modules", "package.json")
    return any(os.path.exists(f"{folder}/{name}") for name in signs)


def _links_along(path: str) -> dict[str, str]:
    links, real = {}, "/"
    for part in path.split("/"):
        real = os.path.join(real, part)
        if os.path.islink(real):
            links[real] = os.path.realpath(real)
            real = links[real]
    return links


def _denied_elsewhere(workspace: Workspace) -> list[str]:
    """What the read denials that start with / or ~ name now."""
    patterns = [p.removesuffix("/**") for p in workspace.read_denied if p.startswith(("/", "~"))]
    if not patterns:
        return []
    import glob
    import unicodedata

    patterns += [pattern.replace("[", "[[]") for pattern in patterns if "[" in pattern]
    patterns += [unicodedata.normalize("NFD", p) for p in patterns if not p.isascii()]
    found = [
        glob.glob(os.path.expanduser(p), recursive=True, include_hidden=True) for p in patterns
    ]
    return [os.path.realpath(path) for paths in found for path in paths]
