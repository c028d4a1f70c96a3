"""The user's git settings, copied for the sandbox without their tokens.

Whatever checks or converts a commit is copied too. It then runs confined, or git fails.
"""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from elelem.base.secrets import blank_key_shapes
from elelem.workspace import disk
from elelem.workspace.safe_git import git
from elelem.workspace.sandbox.gitconfig import INCLUDE, parse_listing
from elelem.workspace.subpaths import inside

Setting = tuple[str, str]

_PLAIN = re.compile(
    r"(?:user|author|committer)\.(?:name|email)|init\.defaultbranch|safe\.directory|pull\.\w+"
    r"|core\.(?:autocrlf|safecrlf|eol|quotepath)|merge\.conflictstyle"
    r"|branch\.autosetup(?:merge|rebase)|checkout\.defaultremote"
)
# `hooks.*` and `secrets.*` are where hook scripts and git-secrets keep their own settings.
_CHECKS = re.compile(
    r"(?:filter|hook|hooks|secrets|gitleaks|gpg)\..+|(?:commit|tag)\.gpgsign|user\.signingkey"
)
_SIGNS = "commit.gpgsign"
_DECISIVE = re.compile(
    r"filter\..+\.(?:clean|process)|hook\..+\.command|core\.hookspath|commit\.gpgsign"
)
_FILTER = re.compile(r"filter\.(.+)\.(?:clean|process)")
_COMMAND = re.compile(r"filter\..+\.(?:clean|smudge|process)|hook\..+\.command|gpg\..*program")
_GIVES_A_KEY = re.compile(
    r"(?i)(?:-(?:token|secret|passw\w*|key)[= ]|(?:token|secret|passw\w*|key)=)['\"]?\w[\w+-]{3}"
)
_NAMES_A_KEY = re.compile(r"(?i)(?:token|secret|passw\w*|api-?key|auth)$")
_WITHHELD = "echo 'The sandbox withheld this git command, which seems to hold a key.' >&2; false"
_IN_A_PATTERN = frozenset(b"$[{*(|\\")
_PLACES = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")
_DEEPEST_INCLUDE = 10  # as in git
_MOST_HOOK_FILES, _LARGEST_SCRIPT = 500, 1 << 20


class GitSettings:
    """Writes `folder`/config. Each included file gets a copy, so git itself judges `includeIf`."""

    def __init__(self, folder: str, root: str, is_secret: Callable[[str], bool]) -> None:
        self._folder, self._root, self._is_secret = folder, root, is_secret
        self.readable: list[str] = []  # the hooks, and what their links lead to
        self.ignore_lists: dict[str, bytes] = {}  # by file: what the user's own list holds
        self.withheld: list[str] = []  # settings without which a hook would check less
        self.has_hooks = False
        self._filters: dict[str, None] = {}
        self._count = 0

    def write(self, last: list[Setting]) -> str:
        """`last` wins over the user's settings. Returns the file."""
        home = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
        defaults = [
            ("core.excludesfile", f"{home}/git/ignore"),
            ("core.attributesfile", f"{home}/git/attributes"),
        ]
        settings = [each for default in defaults for each in self._copied(*default, "", 0)]
        for scope, file, (key, value) in listed(self._root):
            if scope in ("system", "global"):
                settings += self._copied(key, value, file, 0)
            elif named := _FILTER.fullmatch(key):
                self._filters[named[1]] = None
        # Git stores a file as it is when a filter fails that is not required. One that is required
        # must have both directions.
        both = [(f"filter.{n}.{way}", "cat") for n in self._filters for way in ("clean", "smudge")]
        required = [(f"filter.{name}.required", "true") for name in self._filters]
        return self._save("config", [*both, *settings, *required, *last])

    def include(self, settings: list[Setting]) -> str:
        """A further file, for `includeIf` to name."""
        return self._save(self._new_name("include"), settings)

    def _copied(self, key: str, value: str, origin: str, depth: int) -> Iterator[Setting]:
        path = os.path.expanduser(value)
        if INCLUDE.fullmatch(key):
            folder = os.path.dirname(origin)
            file = os.path.join(folder, path)
            if depth < _DEEPEST_INCLUDE and os.path.isfile(file) and not _holds_a_key(key):
                listing = git(Path("/"), "config", "--file", file, "--list", "-z") or b""
                inner = parse_listing(listing)
                copies = [each for one in inner for each in self._copied(*one, file, depth + 1)]
                beside = os.path.dirname(os.path.realpath(origin))
                key = re.sub(r"(?<=:)\./", lambda _: f"{beside}/", key, count=1)
                key = key.replace(":~/", f":{os.path.realpath(os.path.expanduser('~'))}/", 1)
                yield key, self.include(copies)
        elif key in ("core.excludesfile", "core.attributesfile"):
            is_readable = os.path.isabs(path) and os.path.isfile(path) and os.access(path, os.R_OK)
            text = Path(path).read_bytes() if is_readable else b""
            copy = f"{self._folder}/{self._new_name(key)}"
            Path(copy).write_bytes(text)
            if key == "core.excludesfile":
                self.ignore_lists[copy] = text
            yield key, copy
        elif key == "core.hookspath":
            self.has_hooks = True
            yield key, self._opened(path) if os.path.isabs(path) else value
        elif _PLAIN.fullmatch(key):
            yield key, value
        elif _CHECKS.fullmatch(key):
            self.has_hooks |= key.startswith("hook.")
            if named := _FILTER.fullmatch(key):
                self._filters[named[1]] = None
            if not (_NAMES_A_KEY.search(key) or _holds_a_key(value) or _GIVES_A_KEY.search(value)):
                yield key, value
            elif _COMMAND.fullmatch(key):
                yield key, _WITHHELD
            elif key != "secrets.allowed":  # without that, the check is only stricter
                self.withheld.append(key)

    def _opened(self, hooks: str) -> str:
        """Make a folder of hooks readable, wholly or not at all, and return its real path."""
        real = os.path.realpath(hooks)
        # A command could aim a link in the project at anything.
        if inside(hooks, self._root) or inside(real, self._root) or not os.path.isdir(real):
            return hooks
        if inside(self._root, real) or inside(os.path.realpath(os.path.expanduser("~")), real):
            return real
        paths = [real]
        for count, file in enumerate(_files_below(real)):
            target = os.path.realpath(file)
            text = disk.read_if_regular(target, _LARGEST_SCRIPT) or b""
            # A scanner's patterns and variables only look like keys.
            words = (word for word in text.split() if _IN_A_PATTERN.isdisjoint(word))
            has_key = b"\0" not in text and _holds_a_key(b" ".join(words).decode(errors="replace"))
            if count > _MOST_HOOK_FILES or has_key or self._is_secret(target):
                return real
            if not inside(target, real) and os.path.isfile(target):
                paths.append(target)
        self.readable += [] if self._is_secret(real) else paths
        return real

    def _new_name(self, kind: str) -> str:
        self._count += 1
        return f"{kind}-{self._count}"

    def _save(self, name: str, settings: list[Setting]) -> str:
        file = f"{self._folder}/{name}"
        Path(file).write_bytes(os.fsencode("".join(_entry(*each) for each in settings)))
        return file


def missing_check(top: str, ours: str, is_visible: Callable[[str], object]) -> str | None:
    """A setting that checks the user's own commits at `top`, and is not among those of `ours`.

    It may be newer than `ours`, or come from a hidden file that the repository's config includes.
    """
    theirs = dict(setting for _, _, setting in listed(top, "--includes"))
    if not (needed := [key for key in theirs if _DECISIVE.fullmatch(key)]):
        return None
    seen = dict(
        setting
        for _, file, setting in listed(top, "--includes", GIT_CONFIG_GLOBAL=ours)
        if is_visible(os.path.realpath(os.path.join(top, file)))
    )
    signs = theirs.get(_SIGNS, "false")
    if signs.lower() not in ("false", "no", "off", "0") and seen.get(_SIGNS) != signs:
        return _SIGNS
    return next((key for key in needed if key not in seen and key != _SIGNS), None)


def listed(folder: str, *options: str, **places: str) -> list[tuple[str, str, Setting]]:
    """The scope, file, key and value of each setting that the user's own git reads there."""
    env = {name: os.environ[name] for name in _PLACES if name in os.environ} | places
    shown = ("--list", "-z", "--show-scope", "--show-origin", "--no-includes", *options)
    fields = (git(Path(folder), "config", *shown, env=env) or b"").split(b"\0")
    return [
        (scope.decode(), os.fsdecode(origin).removeprefix("file:"), parse_listing(pair + b"\0")[0])
        for scope, origin, pair in zip(fields[::3], fields[1::3], fields[2::3], strict=False)
        if scope != b"command"  # elelem's own
    ]


def _files_below(top: str) -> Iterator[str]:
    for folder, folders, files in os.walk(top):
        if ".git" in folders:  # the hooks were cloned, perhaps with a token in the URL
            folders.remove(".git")
            files.append(".git/config")
        yield from (f"{folder}/{name}" for name in files)


def _holds_a_key(text: str) -> bool:
    return blank_key_shapes(text) != text


def _entry(key: str, value: str) -> str:
    section, _, rest = key.partition(".")
    subsection, has_one, name = rest.rpartition(".")
    header = f"{section} {_quoted(subsection)}" if has_one else section
    return f"[{header}]\n\t{name} = {_quoted(value)}\n"


def _quoted(text: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", text).replace("\n", r"\n") + '"'
