"""What a shell command would run, so that rules can judge every part of it.

Where the grammar and bash could disagree, or the answer depends on what happens at run time, the
command is marked as not understood, and no allow rule covers it.
"""

import fnmatch
import functools
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from elelem.workspace import bash_syntax, wrappers

MAX_NESTING = 16  # of `sh -c`, `eval`, `env` and the like

# Any other variable may choose what runs (PATH, LD_PRELOAD, GIT_PAGER, PYTEST_ADDOPTS, ...).
_HARMLESS_VARIABLE = (
    r"(?!npm_|.*_proxy$)[a-z_][a-z0-9_]*|CI|DEBUG|LANG|LC_[A-Z]+|TZ|TERM|COLUMNS|NO_COLOR"
    r"|FORCE_COLOR|NODE_ENV|RUST_BACKTRACE|RUST_LOG|PYTHON(UNBUFFERED|DONTWRITEBYTECODE|HASHSEED)"
)
_INERT = ("cd", "pwd", "echo", "true", "false")
_READING = ("cat", "head", "tail", "wc", "grep")
_HARMLESS_SOURCES = ("/dev/zero", "/dev/null", "/dev/random", "/dev/urandom", "/dev/stdin")
_GIT_OPTIONS_WITH_VALUE = ("-c", "-C", "--git-dir", "--work-tree", "--namespace", "--config-env")


class SimpleCommand(msgspec.Struct, frozen=True):
    """A program and its arguments, quotes removed. Expansions such as $HOME stay as written."""

    words: tuple[str, ...]
    elevated: bool = False  # under sudo or its like

    @property
    def text(self) -> str:
        return " ".join(self.words)

    @property
    def program(self) -> str:
        return os.path.basename(self.words[0]).lower()

    def is_inert(self, *, reading: bool) -> bool:
        """Whether it changes and runs nothing, given any arguments. With `reading` it may read."""
        return self.words[0] in _INERT or (reading and self.words[0] in _READING)

    def matches(self, pattern: str, *, loosely: bool = False) -> bool:
        """`*` is any text, and a final ` *` may be nothing.

        `loosely` is for rules that deny or ask: it also sees through the program's folder, letter
        case, and git's options before the subcommand.
        """
        texts = self.spellings() if loosely else [self.text]
        return any(_compile(pattern, loosely).match(text) for text in texts)

    def spellings(self) -> list[str]:
        """As written; by the program's bare name; and for git, without its leading options."""
        arguments = self.words[1:]
        texts = [self.text, " ".join((self.program, *arguments))]
        if self.program == "git":
            start = 0
            while start < len(arguments) and arguments[start].startswith("-"):
                start += 1 + (arguments[start] in _GIT_OPTIONS_WITH_VALUE)
            texts.append(" ".join(("git", *arguments[start:])))
        return texts


class ParsedCommand(msgspec.Struct, frozen=True):
    simple: tuple[SimpleCommand, ...]  # a wrapper such as `env` and what it runs are both here
    understood: bool
    writes: tuple[str, ...]  # files that output is redirected to
    has_operators: bool
    complete: bool  # False if it may run programs that are not in `simple`


@functools.lru_cache(maxsize=8)
def parse(command: str) -> ParsedCommand:
    found = _Findings()
    found.add_script(command, elevated=False, depth=0)
    return ParsedCommand(
        simple=tuple(found.simple),
        understood=found.complete and found.predictable,
        writes=tuple(found.writes),
        has_operators=found.has_operators,
        complete=found.complete,
    )


class _Findings:
    def __init__(self) -> None:
        self.simple: list[SimpleCommand] = []
        self.writes: list[str] = []
        self.complete = self.predictable = True
        self.has_operators = False

    def add_script(self, text: str, *, elevated: bool, depth: int) -> None:
        script = bash_syntax.read(text)
        self.complete &= script.certain
        self.has_operators |= script.has_operators
        self.writes += [target.text for target in script.writes]
        self.predictable &= all(target.literal for target in script.writes)
        self._assign(script.assigned)
        for words in script.commands:
            self._add_command(words, elevated=elevated, depth=depth)

    def _add_command(self, words: list[bash_syntax.Word], *, elevated: bool, depth: int) -> None:
        command = SimpleCommand(tuple(word.text for word in words), elevated)
        self.simple.append(command)
        if not words[0].literal or re.search(r"\s", words[0].text) or depth >= MAX_NESTING:
            self.complete = False
            return
        inner = wrappers.unwrap(command.program, words[1:])
        elevated |= command.program in wrappers.ELEVATING
        self.complete &= inner.certain
        self._assign(inner.assigned)
        for wrapped in filter(None, inner.commands):
            self._add_command(wrapped, elevated=elevated, depth=depth + 1)
        for script in inner.scripts:
            self.complete &= script.literal
            self.add_script(script.text, elevated=elevated, depth=depth + 1)

    def _assign(self, names: Sequence[str]) -> None:
        self.predictable &= all(re.fullmatch(_HARMLESS_VARIABLE, name) for name in names)


@functools.lru_cache(maxsize=1024)
def _compile(pattern: str, any_case: bool) -> re.Pattern[str]:
    try:
        words = shlex.split(pattern)
    except ValueError:
        words = pattern.split()
    glob = re.sub(r"[\[?]", r"[\g<0>]", " ".join(words))
    regex = "|".join(map(fnmatch.translate, {glob, glob.removesuffix(" *")}))
    return re.compile(regex, re.IGNORECASE if any_case else 0)


def forbidden(command: str, extra: Sequence[str] = ()) -> str | None:
    """Why `command` may never run, if so. `extra` holds phrases that it must not contain."""
    parsed = parse(command)
    phrases = [" ".join(phrase.split()) for phrase in extra if phrase.strip()]
    if phrases:
        texts = [text for simple in parsed.simple for text in simple.spellings()]
        haystack = "\n".join([" ".join(command.split()), *texts])
        for phrase in phrases:
            word_start = r"(?<!\w)" if phrase[0].isalnum() else ""
            if re.search(word_start + re.escape(phrase), haystack, re.IGNORECASE):
                return f"`{phrase}` is a forbidden command"
    if reason := _first_danger(parsed.simple):
        return reason
    return None if parsed.complete else _first_danger(_guesses(command))


def _guesses(command: str) -> Iterator[SimpleCommand]:
    """Whatever looks like a command in the bare text, as in `echo 'mkfs x' | sh`."""
    bare = re.sub(r"\\\n|[\\'\"]", "", re.sub(r"\$\{?IFS\}?", " ", command))
    for piece in re.split(r"[\n;&|()`]", bare.replace("${HOME}", "~")):
        words = [word for word in re.split(r"[\s{,}]+|(?<!\b[io]f)=", piece) if word]
        for start in range(len(words)):
            elevated = start > 0 and words[start - 1].lower() in wrappers.ELEVATING
            yield SimpleCommand(tuple(words[start : start + 16]), elevated)


def _first_danger(commands: Iterable[SimpleCommand]) -> str | None:
    # Where earlier `cd`s went. A first `cd -` goes to the user's $OLDPWD, which is often home.
    directory, previous = "", _expand_home("~")
    for command in commands:
        program, arguments = command.program, command.words[1:]
        if (program, arguments) == ("cd", ("-",)):
            directory, previous = previous, directory
        elif program in ("cd", "pushd"):
            previous = directory
            target = next((word for word in arguments if not word.startswith("-")), "~")
            directory = os.path.normpath(os.path.join(directory, _expand_home(target)))[:4096]
        elif program.startswith("mkfs") or program == "mke2fs":
            return "`mkfs` is a forbidden command"
        elif program == "dd" and any(map(_names_device, arguments)):
            return "`dd` on a device (`dd if=/dev`) is a forbidden command"
        elif program == "rm" and command.elevated:
            return "`sudo rm` is a forbidden command"
        elif program == "rm" and (target := _wiped(arguments, directory)):
            return f"`rm -rf {target}` is a forbidden command"
    return None


def _names_device(operand: str) -> bool:
    key, _, path = operand.lower().partition("=")
    path = re.sub("^//", "/", os.path.normpath(path))
    harmless = path in (bash_syntax.NOT_FILES if key == "of" else _HARMLESS_SOURCES)
    return key in ("if", "of") and f"{path}/".startswith("/dev/") and not harmless


def _wiped(arguments: Sequence[str], directory: str) -> str:
    """Which of / and ~ these arguments of `rm` would empty, if any."""
    if not any(re.fullmatch(r"(?i)-[a-z]*r[a-z]*|--r[ecursiv]*", word) for word in arguments):
        return ""
    home = os.path.normpath(os.path.expanduser("~"))
    for word in arguments:
        choices = word[1:-1].split(",") if word.startswith("{") else [word]
        for choice in filter(None, choices):
            path = os.path.normpath(os.path.join(directory, _expand_home(choice)))
            names = path.replace("//", "/").split("/")
            while len(names) > 1 and re.fullmatch(r"\.?\*+", names[-1]):
                names.pop()
            path = "/".join(names) or "/"
            if path == "/":
                return "/"
            if f"{home}/".startswith(f"{path}/"):
                return "~"
    return ""


def _expand_home(word: str) -> str:
    word = re.sub(r"(?i)^\$(HOME\b|\{HOME(:?[-?][^}]*)?\})", "~", word)
    return os.path.expanduser(word) if word.isprintable() else word
