"""Which paths may be read and written. Every judgement is of the real path, links followed."""

import copy
import functools
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from elelem.base.folders import key_places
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
    ".config/python_keyring",  # which names code to load when a key is fetched
    *(".cargo/credentials.toml", ".cache/huggingface/token", "Library/Keychains"),
)
HOME_PROTECTED = (
    *(".profile", ".bashrc", ".bash_profile", ".bash_login", ".bash_logout"),
    *(".zshrc", ".zshenv", ".zprofile", ".zlogin", ".gitconfig", ".local/bin"),
    *(".config/git", ".config/fish", ".config/autostart", ".config/systemd"),
    "Library/LaunchAgents",
)

_TMPDIR = r"\$(?:TMPDIR|\{TMPDIR\})(?=/|$)"
_as_path = functools.lru_cache(maxsize=64)(Path)  # one call resolves its path several times


class SharedWithCommands:
    """What a Shell tells the file tools, so that both see the same files."""

    def __init__(self) -> None:
        self.tmp: str | None = None  # $TMPDIR
        self.is_also_tmp = False  # whether commands see it as /tmp too
        self.output = ""  # the folder of kept output, which both may only read
        self.output_lasts = False  # or else it goes with $TMPDIR
        self.repository: Callable[[], list[Path]] = list  # its top, if the project is in one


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
        self.seen: dict[str, str] | None = None  # digests, if a sub-agent has a view of its own
        self.private_copy = _description_of(self.root)
        self.extra_dirs = [_real(folder) for folder in extra_dirs]
        self.state_dir = _real(state_dir) if state_dir else None
        self.readable_dirs: list[Path] = []
        self.with_commands = SharedWithCommands()
        self.read_denied = tuple(read_denied)
        self.read_allowed = tuple(read_allowed)
        self.write_denied = tuple(write_denied)
        self.unsearched: tuple[str, ...] = ()  # readable only when named, since that is asked about

    @property
    def also_readable(self) -> list[Path]:
        """`readable_dirs`, and the rest of the repository, which commands can read too."""
        return [*self.readable_dirs, *self.with_commands.repository()]

    def is_kept_output(self, real: Path | str) -> bool:
        return bool((folder := self.with_commands.output) and _below(str(real), folder))

    def fork(self) -> "Workspace":
        """The same folders and rules, with a current directory of its own."""
        return copy.copy(self)

    def resolve(self, path: str) -> Path:
        """The real path that `path` names from the current directory. Judges nothing."""
        real = os.path.realpath(self._spelt(path))
        if self.with_commands.is_also_tmp and (name := _below(real, "/tmp")):
            is_granted = self._relative(real, readable=True) or self._means_the_copy(real)
            own = f"{self.with_commands.tmp}/{name}"
            if not is_granted and os.path.isdir(os.path.dirname(own)) and not self._leads_out(path):
                real = os.path.realpath(own)
        if self.private_copy and self._means_the_copy(real):
            real = os.path.realpath(self.private_copy.twin(real))
        return _as_path(real)

    def is_link(self, path: str) -> bool:
        return os.path.islink(self._spelt(path))

    def display(self, path: Path | str) -> str:
        return _below(str(path), str(self.root)) or str(path)

    def for_reading(self, path: str) -> Path:
        """The real path that `path` names, or an error if it may not be read."""
        real = self.resolve(path)
        if self.is_kept_output(real):
            if not os.path.lexists(real):
                raise WorkspaceError(
                    f"{real} is gone: kept output is deleted when it is old, to make room, or "
                    "with its conversation. Make the call that gave it again."
                )
            return real
        if self._relative(str(real), readable=True) is None:
            raise self._outside(path, real)
        if self._is_unreadable(str(real)):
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
        if self.is_kept_output(real):
            raise WorkspaceError(f"{real} is kept output, which can only be read. Change a copy.")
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
            if pattern := self.first_match(name, tuple(self.write_denied)):
                raise WorkspaceError(
                    f"Changing {self.display(name)} is denied by the rule for {pattern}. "
                    "Leave it, or ask the user to change [permissions] in the settings."
                )
        return real

    def matches(self, path: Path | str, pattern: str, *, loosely: bool = False) -> bool:
        """Whether `pattern` names `path` or a folder above it; `loosely`, as a denial does."""
        path = str(path)
        return self._fits(path, *_compile(pattern, str(self.root), loosely))

    def first_match(self, path: str, patterns: tuple[str, ...]) -> str | None:
        """The first of these that names `path` loosely. One search rules out any number of them."""
        if not any(self._fits(path, *each) for each in _compile_all(patterns, str(self.root))):
            return None
        return next(pattern for pattern in patterns if self.matches(path, pattern, loosely=True))

    def _fits(self, path: str, regex: re.Pattern[str], anchored: bool) -> bool:
        if not anchored:
            names = [self._relative(path) or self._relative_to_original(path) or path]
        else:
            names = [path, *(self.private_copy.other_names(path) if self.private_copy else ())]
        return any(regex.fullmatch(_composed(name)) for name in names)

    def is_read_denied(self, path: Path | str) -> bool:
        is_denied = self._is_unreadable(str(path)) or self._denial(str(path)) is not None
        return is_denied and not self.is_kept_output(path)

    def has_rule_reaching(self, folder: str) -> bool:
        """Whether one of the user's own read denials could name something in `folder`."""
        names = [folder, *(self.private_copy.other_names(folder) if self.private_copy else ())]
        for pattern in _split_denials(tuple(self.read_denied))[1]:
            if not _compile(pattern, str(self.root), True)[1]:  # it applies at any depth
                return True
            starts = {
                s for each in readings(pattern) for s in _fixed_starts(each, str(self.root))[0]
            }
            pairs = [
                (_composed(s).lower(), _composed(name).lower()) for s in starts for name in names
            ]
            if any(_below(start, name) or _below(name, start) for start, name in pairs):
                return True
        return False

    def remark_on_spelling(self, path: str) -> str:
        """What to say if `path` was taken to mean a name that only looks the same."""
        if (found := self._spelt(path)) == self._typed(path):
            return ""
        from elelem.workspace.look_alikes import spelt_out

        return f"[The name on disk only looks like yours. It is {spelt_out(self.display(found))}.]"

    def _spelt(self, path: str) -> str:
        typed = self._typed(path)
        is_plain = path.isascii() and not any(each in path for each in " '\\")
        if is_plain or os.path.lexists(typed):
            return typed
        from elelem.workspace.look_alikes import on_disk

        return on_disk(typed)

    def _typed(self, path: str) -> str:
        try:
            valid = b"\0" not in os.fsencode(path)
        except UnicodeError:
            valid = False
        if not valid or len(path) > 4096:
            raise WorkspaceError(f"{path[:80]!a} is not a path. Give one such as src/main.py.")
        if path == "~" or path.startswith("~/"):
            return os.path.expanduser(path)
        if (tmp := self.with_commands.tmp) and (variable := re.match(_TMPDIR, path)):
            return tmp + path[variable.end() :]
        return os.path.join(self.cwd, path)

    def _leads_out(self, path: str) -> bool:
        """Whether it is spelt as a path of the project's, and so cannot mean a scratch file."""
        return not path.startswith("/tmp") or self._relative(os.path.normpath(path)) is not None

    def _means_the_copy(self, real: str) -> bool:
        described = self.private_copy
        if not described or not described.is_original(real) or described.shares(real):
            return False
        if self.is_kept_output(real):
            return False
        return not any(_below(real, os.path.realpath(folder)) for folder in self.readable_dirs)

    def _relative_to_original(self, path: str) -> str | None:
        described = self.private_copy
        return _below(described.twin(path), described.top) if described else None

    def _names(self, path: str, real: Path) -> list[str]:
        """A rule about a link's name binds as well as one about its target."""
        spellings = map(os.path.normpath, {self._spelt(path), self._typed(path)})
        return list(dict.fromkeys([str(real), *sorted(spellings)]))

    def _relative(self, path: str, *, readable: bool = False) -> str | None:
        """`path` from the first granted folder that holds it."""
        for folder in (self.root, *self.extra_dirs):
            if found := _below(path, str(folder)):
                return found
        if (tmp := self.with_commands.tmp) and (found := _below(path, tmp)):
            return found
        for folder in self.also_readable if readable else ():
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
        if pattern := self.first_match(path, chosen):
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

    def _is_unreadable(self, path: str) -> bool:
        """~/.claude is private, but for the folders of the skills that are on offer."""
        if not self._is_private(path):
            return False
        skills = os.path.realpath(os.path.expanduser("~/.claude/skills"))
        offered = (str(folder) for folder in self.readable_dirs if _below(str(folder), skills))
        return not any(_below(path, folder) for folder in offered)

    def _is_private(self, path: str) -> bool:
        if f"{path}/".lower().startswith(self._key_places):
            return True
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
    def _key_places(self) -> tuple[str, ...]:
        return tuple(f"{place}/".lower() for place in key_places())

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
def _split_denials(patterns: tuple[str, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The default denials, and the user's. A default that the user repeats is theirs too."""
    defaults = tuple(pattern for pattern in DEFAULT_READ_DENIED if pattern in patterns)
    chosen = list(patterns)
    for pattern in defaults:
        chosen.remove(pattern)
    return defaults, tuple(chosen)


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


def readings(pattern: str, *, loosely: bool = True) -> list[str]:
    """What a pattern may mean. `app/[id]` is a folder's name too, and `a\\b` may be a path."""
    forms = [pattern, re.sub(r"(?<!\\)[\[{}]", r"\\\g<0>", pattern)]
    forms += [re.sub(r"(?<!\\)\[", r"\\[", pattern)]
    if loosely and "/" not in pattern and re.search(r"\w\\[\w*]", pattern):
        forms.append(pattern.replace("\\", "/"))
    return list(dict.fromkeys(form.rstrip("/") or "/" for form in forms))


def _composed(text: str) -> str:
    """An accent may be stored apart from its letter, as macOS does, and typed as one with it."""
    if text.isascii():
        return text
    import unicodedata

    return unicodedata.normalize("NFC", text)


@functools.cache
def _expression(pattern: str, root: str, loosely: bool) -> tuple[str, bool]:
    """The expression for a pattern, and whether it is to be matched against absolute paths."""
    forms = readings(pattern, loosely=loosely)
    anchored = any("/" in form.removeprefix("**/") or form in ("~", ".") for form in forms)
    regexes = (
        _anchored(form, root) if anchored else globs.anywhere(_composed(form)) for form in forms
    )
    return f"(?:{'|'.join(regexes)})(?s:/.*)?", anchored


@functools.cache
def _compile(pattern: str, root: str, loosely: bool) -> tuple[re.Pattern[str], bool]:
    regex, anchored = _expression(pattern, root, loosely)
    return re.compile(regex, re.IGNORECASE if loosely else 0), anchored


@functools.lru_cache(maxsize=32)
def _compile_all(patterns: tuple[str, ...], root: str) -> list[tuple[re.Pattern[str], bool]]:
    found = [_expression(pattern, root, True) for pattern in patterns]
    return [
        (re.compile("|".join(regex for regex, each in found if each == anchored), re.I), anchored)
        for anchored in {each for _, each in found}
    ]


def _anchored(pattern: str, root: str) -> str:
    starts, rest = _fixed_starts(pattern, root)
    regex = "(?:" + "|".join(re.escape(_composed(start).rstrip("/")) for start in starts) + ")"
    return f"{regex}/{globs.translate(_composed(rest))}" if rest else regex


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
