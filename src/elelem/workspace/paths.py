"""Which paths may be read and written. Every judgement is of the real path, links followed."""

import copy
import functools
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from elelem.workspace import globs
from elelem.workspace.errors import WorkspaceError

if TYPE_CHECKING:
    from elelem.workspace.copies.description import CopyDescription

__all__ = ["Workspace"]

# These name files only, since a folder called .env is a virtual environment. Each is in lower
# case, with no wildcard but a * at one end.
DEFAULT_READ_DENIED = (
    *(".env", ".env.*", ".netrc", ".pypirc", ".git-credentials"),
    *("*.pem", "*.key", "*.p12", "*.pfx", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"),
)
# Look-alikes of the above that hold no secret. Without its bundle of roots, TLS stops working.
NOT_SECRET = (
    ".env*.{example,sample,template,dist,defaults}",
    "{cacert,cert,chain,fullchain,roots,ca,ca-bundle,ca-certificates,public}.pem",
)

AGENT_CONFIG = (
    *(".claude", ".codex", ".cursor", ".gemini", ".opencode"),
    *("opencode.json", "opencode.jsonc", ".aider.conf.yml", ".aider.model.settings.yml"),
)
# Whatever is written under these names can run later, outside the sandbox.
PROTECTED = (".agents", ".mcp.json", ".plugin-code", *AGENT_CONFIG)
GIT_PROTECTED = ("hooks", "config", "config.worktree", "commondir")

# Relative to the home folder. They matter when the workspace is, or holds, that folder.
HOME_SECRETS = (
    *(".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".password-store", ".mozilla"),
    *(".netrc", ".npmrc", ".pypirc", ".pgpass", ".git-credentials", ".vault-token"),
    *(".bash_history", ".zsh_history", ".claude", ".claude.json", ".codex", ".cursor", ".gemini"),
    *(".config/gh", ".config/gcloud", ".config/elelem", ".config/google-chrome"),
    *(".config/chromium", ".local/share/keyrings", ".local/share/opencode"),
    *(".cargo/credentials.toml", ".cache/huggingface/token", "Library/Keychains"),
)
HOME_PROTECTED = (
    *(".profile", ".bashrc", ".bash_profile", ".bash_login", ".bash_logout"),
    *(".zshrc", ".zshenv", ".zprofile", ".zlogin", ".gitconfig", ".local/bin"),
    *(".config/git", ".config/fish", ".config/autostart", ".config/systemd"),
    "Library/LaunchAgents",
)

_as_path = functools.lru_cache(maxsize=64)(Path)  # one call resolves its path several times


class Workspace:
    """A project folder, the other folders granted with it, and what is off limits inside them.

    Patterns are globs as in .gitignore: one with no slash matches at any depth, `secrets/**`
    starts at the root, and `~/x` and absolute paths work too. `read_allowed` lifts only the
    denials in DEFAULT_READ_DENIED.

    If `root` lies in a private copy, a path into the original project means the copy's file, and
    the dependencies that the two share can be read.
    """

    def __init__(
        self,
        root: Path,
        *,
        extra_dirs: Iterable[Path] = (),
        state_dir: Path | None = None,
        read_denied: Sequence[str] = DEFAULT_READ_DENIED,
        read_allowed: Sequence[str] = (),
        write_denied: Sequence[str] = (),
    ) -> None:
        self.root = self.cwd = _real(root)
        self.private_copy = _description_of(self.root)
        self.extra_dirs = [_real(folder) for folder in extra_dirs]
        self.state_dir = _real(state_dir) if state_dir else None
        self.readable_dirs: list[Path] = []
        self.read_denied = tuple(read_denied)
        self.read_allowed = tuple(read_allowed)
        self.write_denied = tuple(write_denied)
        self.unsearched: tuple[str, ...] = ()  # readable only when named, since that is asked about

    def fork(self) -> "Workspace":
        """The same folders and rules, with a current directory of its own."""
        return copy.copy(self)

    def resolve(self, path: str) -> Path:
        """The real path that `path` names from the current directory. Judges nothing."""
        real = os.path.realpath(self._spelt(path))
        if self.private_copy and self._means_the_copy(real):
            real = os.path.realpath(self.private_copy.twin(real))
        return _as_path(real)

    def display(self, path: Path | str) -> str:
        return _below(str(path), str(self.root)) or str(path)

    def for_reading(self, path: str) -> Path:
        """The real path that `path` names, or an error if it may not be read."""
        real = self.resolve(path)
        if self._relative(str(real), readable=True) is None:
            raise self._outside(path, real)
        if self._is_private(str(real)):
            raise WorkspaceError(f"{real} holds credentials or elelem's state and is never read.")
        for name in self._names(path, real):
            if pattern := self._denial(name):
                raise WorkspaceError(
                    f"Reading {self.display(name)} is denied by the rule read({pattern}). "
                    "Go on without it, or ask the user to change [permissions] in the settings."
                )
        return real

    def for_writing(self, path: str) -> Path:
        """The real path that `path` names, or an error if it may not be written."""
        real = self.resolve(path)
        if self.private_copy and self.private_copy.is_original(str(real)):
            raise WorkspaceError(
                f"{real} belongs to the original project, which this private copy may only read. "
                "Leave it as it is."
            )
        if self._relative(str(real)) is None:
            raise self._outside(path, real)
        if self._is_private(str(real)):
            raise WorkspaceError(
                f"{real} holds credentials or elelem's state and is never written."
            )
        for name in self._names(path, real):
            if self._is_protected(name):
                raise WorkspaceError(
                    f"{self.display(name)} is protected: what is written there can run later "
                    "outside the sandbox. Tell the user what to change instead."
                )
            for pattern in self.write_denied:
                if self.matches(name, pattern, loosely=True):
                    raise WorkspaceError(
                        f"Changing {self.display(name)} is denied by the rule for {pattern}. "
                        "Leave it, or ask the user to change [permissions] in the settings."
                    )
        return real

    def matches(self, path: Path | str, pattern: str, *, loosely: bool = False) -> bool:
        """Whether `pattern` names `path` or a folder above it; `loosely`, in any letter case."""
        path = str(path)
        regex, anchored = _compile(pattern, str(self.root), loosely)
        if not anchored:
            path = self._relative(path) or self._relative_to_original(path) or path
        elif self.private_copy and any(map(regex.fullmatch, self.private_copy.other_names(path))):
            return True
        return regex.fullmatch(path) is not None

    def is_read_denied(self, path: Path | str) -> bool:
        return self._is_private(str(path)) or self._denial(str(path)) is not None

    def has_rule_reaching(self, folder: str) -> bool:
        """Whether one of the user's own read denials could name something in `folder`."""
        names = [folder, *(self.private_copy.other_names(folder) if self.private_copy else ())]
        for pattern in _split_denials(tuple(self.read_denied))[1]:
            if not _compile(pattern, str(self.root), True)[1]:  # it applies at any depth
                return True
            starts, _ = _fixed_starts(pattern.rstrip("/") or "/", str(self.root))
            pairs = [(start.lower(), name.lower()) for start in starts for name in names]
            if any(_below(start, name) or _below(name, start) for start, name in pairs):
                return True
        return False

    def _spelt(self, path: str) -> str:
        try:
            valid = b"\0" not in os.fsencode(path)
        except UnicodeError:
            valid = False
        if not valid or len(path) > 4096:
            raise WorkspaceError(f"{path[:80]!a} is not a path. Give one such as src/main.py.")
        if path == "~" or path.startswith("~/"):
            return os.path.expanduser(path)
        return os.path.join(self.cwd, path)

    def _means_the_copy(self, real: str) -> bool:
        described = self.private_copy
        if not described or not described.is_original(real) or described.shares(real):
            return False
        return not any(_below(real, os.path.realpath(folder)) for folder in self.readable_dirs)

    def _relative_to_original(self, path: str) -> str | None:
        described = self.private_copy
        return _below(described.twin(path), described.top) if described else None

    def _names(self, path: str, real: Path) -> list[str]:
        """A rule about a link's name binds as well as one about its target."""
        return list(dict.fromkeys([str(real), os.path.normpath(self._spelt(path))]))

    def _relative(self, path: str, *, readable: bool = False) -> str | None:
        """`path` from the first granted folder that holds it."""
        for folder in (self.root, *self.extra_dirs):
            if found := _below(path, str(folder)):
                return found
        for folder in self.readable_dirs if readable else ():
            if found := _below(path, os.path.realpath(folder)):
                return found
        if readable and (described := self.private_copy):
            for place in (described.support, *described.shared):
                if found := _below(path, place):
                    return found
        return None

    def _outside(self, path: str, real: Path) -> WorkspaceError:
        subject = path if path == str(real) else f"{path} is {real}, which"
        folder = real if os.path.isdir(real) else real.parent
        advice = f"Use a path inside it, or ask the user to grant it with --add-dir {folder}."
        if folder == folder.parent:  # a model that took / for the project's root
            advice = f"Leave out the leading slash, as in {real.name or '.'}"
        return WorkspaceError(f"{subject} is outside the workspace ({self.root}). {advice}")

    def _denial(self, path: str) -> str | None:
        defaults, chosen = _split_denials(tuple(self.read_denied))
        for pattern in chosen:
            if self.matches(path, pattern, loosely=True):
                return pattern
        name = path.rpartition("/")[2].casefold()
        whole, starts, ends = _literals(defaults)
        if (
            not (name in whole or name.startswith(starts) or name.endswith(ends))
            or _any_of(NOT_SECRET).fullmatch(name)
            or any(self.matches(path, pattern) for pattern in self.read_allowed)
            or os.path.isdir(path)
        ):
            return None
        return next(pattern for pattern in defaults if _any_of((pattern,)).fullmatch(name))

    def _is_private(self, path: str) -> bool:
        if (described := self.private_copy) and (described.holds(path) or described.shares(path)):
            # The project may be the home folder.
            names = described.other_names(path) if described.holds(path) else []
            is_chosen = any(map(self._is_in_private_folder, described.originals))
            return any(map(self._is_in_private_folder, names)) and not is_chosen
        # A root inside one of these was chosen on purpose.
        root = str(self.root)
        is_chosen = bool(_below(path, root)) and self._is_in_private_folder(root)
        return self._is_in_private_folder(path) and not is_chosen

    def _is_in_private_folder(self, path: str) -> bool:
        return f"{path}/".lower().startswith(self._private)

    @functools.cached_property
    def _private(self) -> tuple[str, ...]:
        state = [f"{self.state_dir}/".lower()] if self.state_dir else []
        named = [os.path.expanduser(f"~/{name}") for name in HOME_SECRETS]
        linked = [f"{os.path.realpath(path)}/".lower() for path in named if os.path.exists(path)]
        return (*state, *_under_home(HOME_SECRETS), *linked)

    def _is_protected(self, path: str) -> bool:
        # All of .git is refused, not only GIT_PROTECTED: nothing in it is edited as text.
        parts = (self._relative(path) or "").lower().split("/")
        if any(part == ".git" or part in PROTECTED for part in parts):
            return True
        return f"{path}/".lower().startswith(_under_home(HOME_PROTECTED))


def _description_of(root: Path) -> "CopyDescription | None":
    if "/worktree-" not in str(root):  # spares every other start the import
        return None
    from elelem.workspace.copies.description import describe

    return describe(root)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def _below(path: str, folder: str) -> str | None:
    """`path` relative to `folder`, "." for the folder itself, None if it is outside."""
    if path == folder:
        return "."
    prefix = folder.rstrip("/") + "/"
    return path[len(prefix) :] if path.startswith(prefix) else None


def _under_home(names: Sequence[str]) -> tuple[str, ...]:
    home = os.path.realpath(os.path.expanduser("~")).rstrip("/")
    return tuple(f"{home}/{name}/".lower() for name in names)


@functools.cache
def _split_denials(patterns: tuple[str, ...]) -> tuple[tuple[str, ...], list[str]]:
    """The default denials, and the user's. A default that the user repeats is theirs too."""
    defaults = tuple(pattern for pattern in DEFAULT_READ_DENIED if pattern in patterns)
    chosen = list(patterns)
    for pattern in defaults:
        chosen.remove(pattern)
    return defaults, chosen


@functools.cache
def _literals(defaults: tuple[str, ...]) -> tuple[tuple[str, ...], ...]:
    """The whole names, starts and ends among the defaults. Every read is spared a compiled glob."""
    return (
        tuple(pattern for pattern in defaults if "*" not in pattern),
        tuple(pattern[:-1] for pattern in defaults if pattern.endswith("*")),
        tuple(pattern[1:] for pattern in defaults if pattern.startswith("*")),
    )


@functools.cache
def _any_of(names: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(globs.translate, names)) or "(?!)", re.IGNORECASE)


@functools.lru_cache(maxsize=1024)
def _compile(pattern: str, root: str, any_case: bool) -> tuple[re.Pattern[str], bool]:
    """The expression for a pattern, and whether it is to be matched against absolute paths."""
    pattern = pattern.rstrip("/") or "/"
    anchored = "/" in pattern.removeprefix("**/") or pattern in ("~", ".")
    regex = _anchored(pattern, root) if anchored else globs.anywhere(pattern)
    return re.compile(regex + "(?s:/.*)?", re.IGNORECASE if any_case else 0), anchored


def _anchored(pattern: str, root: str) -> str:
    starts, rest = _fixed_starts(pattern, root)
    regex = "(?:" + "|".join(re.escape(start.rstrip("/")) for start in starts) + ")"
    return f"{regex}/{globs.translate(rest)}" if rest else regex


def _fixed_starts(pattern: str, root: str) -> tuple[set[str], str]:
    """The paths that a pattern's part before any wildcard may mean, and the rest of it."""
    pattern = pattern.removesuffix("/**") or "/"
    wildcard = re.search(r"[*?\[{\\]", pattern)
    split = pattern.rfind("/", 0, wildcard.start()) + 1 if wildcard else len(pattern)
    fixed, rest = pattern[:split], pattern[split:]
    starts = {os.path.join(root, os.path.expanduser(fixed))}
    if fixed.startswith("/"):
        starts.add(root + fixed)  # as in .gitignore, /x may mean x at the root
    # The fixed part may go through a link, and paths are judged by their real names.
    return {form(start) for start in starts for form in (os.path.normpath, os.path.realpath)}, rest
