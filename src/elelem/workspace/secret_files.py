"""Learns the secrets that a project's files hold, to be blanked wherever they turn up."""

import contextlib
import os
import re
import stat
from collections.abc import Iterable

from elelem.base import key_file, secrets
from elelem.base.folders import repository_top
from elelem.workspace.paths import DEFAULT_READ_DENIED, Workspace

MAX_FILE_BYTES = 256 << 10
MAX_FILES = 2_000
# These may be read, for what else they hold.
_READABLE = (
    *(".envrc", ".npmrc", ".yarnrc.yml", ".dev.vars", ".flaskenv", "pip.conf"),
    *("credentials.json", "secrets.json", "secrets.toml", "secrets.yaml", "secrets.yml"),
)
_READABLE_ENDINGS = (".env", ".tfvars")
_EXAMPLES = (".example", ".sample", ".template", ".dist", ".defaults")
_NOT_ENTERED = {"node_modules", "site-packages", "__pycache__", ".git", ".hg", ".jj", ".svn"}
_STARTS = tuple(name.rstrip("*") for name in DEFAULT_READ_DENIED if not name.startswith("*"))
_ENDINGS = tuple(name.lstrip("*") for name in DEFAULT_READ_DENIED if name.startswith("*"))
_PAIR = r"""(?mx)
    (?P<name> [A-Za-z_][\w.-]{0,100}+ ) ["']? (?: [ \t]*+ [=:] [ \t]*+ | (?<=password) \s+ )
    (?: "(?P<double> (?>(?:[^"\\]|\\.){1,8000}) )" | '(?P<single> [^']{1,8000}+ )'
      | (?P<bare> [^\s"'{\[] (?: (?![ \t]\#) [^\r\n] ){0,8000} ) )
"""
_PRIVATE_KEY = r"-----BEGIN[A-Z ]{1,30}PRIVATE KEY[A-Z ]*-----([^-]+(?:-[^-]+){0,9})-----END"
_KEY_LINE = r"[A-Za-z0-9+/=]{20,}|[A-Za-z0-9+/=]{8,}(?=\s*\Z)"  # the last may be short
_MOST_RANDOM_WORDS = 100  # a file with more holds checksums or ids
_HISTORY_SECONDS = 3
_KEPT_OF_A_VERSION = 32 << 10


class SecretFiles:
    """Each method looks again only at what has changed since."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._top = str(repository_top(workspace.root) or workspace.root)
        self._folders: dict[str, tuple[int, list[str]]] = {}  # its time, and its subfolders
        self._files: dict[str, tuple[int, int] | None] = {}
        self._keys_stamp: tuple[int, int, int] | None = None
        self.denied_versions: dict[str, list[str]] = {}  # by path, as git holds them
        self.is_surveyed = self.knows_history = False

    def look_around(self, paths: Iterable[str] = ()) -> None:
        """In the folders from the repository's top down to the root and to each of `paths`."""
        self._learn_stored_keys()
        root = str(self._workspace.root)
        top = self._top
        for folder in {root, *map(os.path.dirname, paths)}:
            self._look_in(folder)
            while folder.startswith(top.rstrip("/") + "/") and folder != top:
                self._look_in(folder := os.path.dirname(folder))
        for path in list(self._files):
            self.learn_from(path)

    def survey(self) -> None:
        """Walk the whole project, once."""
        workspace = self._workspace
        tops = workspace.with_commands.repository() or [workspace.root]
        pending = [str(folder) for folder in (*tops, *workspace.extra_dirs)]
        while pending and not self.is_surveyed:
            pending += self._look_in(pending.pop())
        self.is_surveyed = True

    def learn_from(self, path: str) -> None:
        """From a file that is secret, or from each file in a folder that is."""
        try:
            info = os.stat(path)
        except OSError:
            self._files.pop(path, None)
            return
        if stat.S_ISDIR(info.st_mode):
            pending = [path]
            while pending and len(self._files) < MAX_FILES:
                pending += self._look_in(pending.pop())
            return
        stamp = info.st_ctime_ns, info.st_size
        is_new = path not in self._files and len(self._files) < MAX_FILES
        if (is_new or self._files.get(path, stamp) != stamp) and stat.S_ISREG(info.st_mode):
            self._files[path] = stamp
            found = secrets_of(_text(path), is_denied=self._workspace.is_read_denied(path))
            examples = "".join(_text(path + ending) for ending in _EXAMPLES) if found else ""
            name = self._workspace.display(path).replace("]", "")
            secrets.learn({f"{key} in {name}": v for key, v in found.items() if v not in examples})

    def learn_history(self) -> None:
        """Once: what git holds of secret files, in versions that are no longer on disk."""
        from elelem.workspace.secret_history import old_versions

        self.knows_history = True
        for path, content in old_versions(self._workspace, self._is_secret, _HISTORY_SECONDS):
            text = content[:MAX_FILE_BYTES].decode("utf-8-sig", "replace")
            if is_denied := self._workspace.is_read_denied(path):
                self.denied_versions.setdefault(path, []).append(text[:_KEPT_OF_A_VERSION])
            found = secrets_of(text, is_denied=is_denied)
            examples = "".join(_text(path + ending) for ending in _EXAMPLES)
            secrets.learn_in_passing(value for value in found.values() if value not in examples)

    def _learn_stored_keys(self) -> None:
        """The user may have logged in meanwhile."""
        try:
            info = key_file.path().stat()
        except OSError:
            return
        if (stamp := (info.st_ino, info.st_ctime_ns, info.st_size)) != self._keys_stamp:
            key_file.learn_all()
            self._keys_stamp = stamp

    def _look_in(self, folder: str) -> list[str]:
        """Returns its subfolders."""
        try:
            changed = os.stat(folder).st_ctime_ns
            if (known := self._folders.get(folder)) and known[0] == changed:
                return known[1]
            with os.scandir(folder) as listing:
                entries = list(listing)
        except OSError:
            return []
        folders = []
        has_rules = len(self._workspace.read_denied) > len(DEFAULT_READ_DENIED)
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                is_state = entry.path == str(self._workspace.state_dir)
                folders += [] if entry.name in _NOT_ENTERED or is_state else [entry.path]
            elif (has_rules or _may_be_secret(entry.name)) and self._is_secret(entry.path):
                self.learn_from(entry.path)
        self._folders[folder] = changed, folders
        return folders

    def _is_secret(self, path: str) -> bool:
        name = os.path.basename(path).lower()
        is_readable = name in _READABLE or (name.endswith(_READABLE_ENDINGS) and name != ".env")
        if is_readable and not any(word[1:] in name for word in _EXAMPLES):
            return True
        return self._workspace.is_read_denied(path)


def _may_be_secret(name: str) -> bool:
    name = name.lower()
    return (
        name.startswith(_STARTS) or name.endswith(_ENDINGS + _READABLE_ENDINGS) or name in _READABLE
    )


def secrets_of(text: str, *, is_denied: bool) -> dict[str, str]:
    """By name. In a file that `is_denied`, whatever looks random counts, under any name."""
    found: dict[str, str] = {}

    def add(name: str, values: Iterable[str]) -> None:
        for value in values:
            found[f"{name} ({len(found) + 1})" if name in found else name] = value

    for body in re.findall(_PRIVATE_KEY, text):
        add("a private key", re.findall(_KEY_LINE, body.replace("\\n", " ")))
    if "-----BEGIN" in text:
        text = re.sub(r"-----BEGIN[^-]*-----[^-]*", "", text)  # a certificate is public
    for pair in re.finditer(_PAIR, text):
        value = (pair["double"] or pair["single"] or pair["bare"]).strip().rstrip(",;")
        if not re.search(r"\$[{(]|^\$\w+$|\{\{", value):  # which only refers to a secret
            add(pair["name"], secrets.secrets_in({pair["name"]: value}).values())
    add("a password", secrets.passwords_in_urls(text))
    if is_denied:
        random = secrets.random_words(text)
        add("a value", random if len(random) <= _MOST_RANDOM_WORDS else ())
        if len(words := text.split()) == 1 and not re.search("[=:]", words[0].rstrip("=")):
            add("the content", filter(secrets.can_be_blanked, words))
    return found


def _text(path: str) -> str:
    with contextlib.suppress(OSError), open(path, "rb", opener=_without_waiting) as file:
        data = file.read(MAX_FILE_BYTES) or b""
        is_wide = data.startswith((b"\xff\xfe", b"\xfe\xff"))  # as PowerShell writes
        text = data.decode("utf-16" if is_wide else "utf-8-sig", "replace")
        return "" if "\0" in text else text
    return ""


def _without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK)
