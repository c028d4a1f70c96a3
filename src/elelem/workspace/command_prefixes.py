"""The patterns that "always" offers for a command: enough to cover its like, and no more."""

import re
import shlex
from collections.abc import Sequence

from elelem.workspace import wrappers
from elelem.workspace.command_analysis import SimpleCommand, parse

MAX_PREFIXES = 4

# With other arguments these would do something quite different, or destroy something else.
_NO_PREFIX = (
    *("rm", "rmdir", "shred", "truncate", "dd", "mv", "find", "sed", "awk", "gawk", "eval"),
    *("ssh", "curl", "wget"),
)
_INTERPRETER = r"(python|pypy|ruby|perl|php|lua)[\d.]*|node|Rscript|tsx|ts-node|(ba|da|z|k|a|fi)?sh"
_WITH_SUBCOMMANDS = (
    r"git|hg|jj|gh|npm|pnpm|yarn|bun|deno|cargo|go|pip[\d.]*|pipx|uv|poetry|pdm|hatch|conda|docker"
    r"|podman|kubectl|terraform|make|just|gradlew?|mvnw?|dotnet|bundle|gem|composer|mix|swift|apt"
    r"|apt-get|brew"
)
_RUNNERS = ("npx", "uvx", "bunx", "pnpx")
_RUNNING = ("run", "exec", "dlx", "x")  # subcommands whose next word says what runs
_GROUPS = ("pip", "tool", "compose", "mod", "stash", "remote", "pr", "issue")
_NAME = r"[\w./][\w./:@+-]*"


def prefixes(command: str, uncovered: Sequence[SimpleCommand]) -> list[str]:
    """One for each of its `uncovered` parts; or none, if only the exact command is safe."""
    parsed = parse(command)
    if not parsed.understood or parsed.writes or any(each.elevated for each in parsed.simple):
        return []
    found = list(dict.fromkeys(map(_prefix, uncovered)))
    return found if all(found) and len(found) <= MAX_PREFIXES else []


def _prefix(command: SimpleCommand) -> str:
    # What a wrapper runs needs a rule of its own.
    length = 1 if wrappers.only_wraps(command.program) else _length(command.words)
    words = command.words[:length]
    is_plain = all(re.fullmatch(f"-m|{_NAME}", word) for word in words)
    return f"{shlex.join(words)} *" if words and is_plain else ""


def _length(words: Sequence[str]) -> int:
    """How many words say what kind of thing is run, or 0 if the first few do not."""
    if not words:
        return 0
    program, second = words[0].rpartition("/")[2], words[1] if words[1:] else ""
    if program in _NO_PREFIX or program.startswith("-"):
        return 0
    if re.fullmatch(_INTERPRETER, program):
        if second == "-m":
            return _after(2, words)
        return 2 if re.fullmatch(_NAME, second) and not second.startswith("/dev/") else 0
    if program in _RUNNERS:
        return _after(1, words)
    if not re.fullmatch(_WITH_SUBCOMMANDS, program):
        return 1
    if second in _RUNNING and program not in ("cargo", "go", "dotnet", "make", "just"):
        return _after(2, words)
    if second in _GROUPS and words[2:] and re.fullmatch(_NAME, words[2]):
        return _after(3, words) if words[2] in _RUNNING else 3
    return 2 if re.fullmatch(_NAME, second) else 0


def _after(start: int, words: Sequence[str]) -> int:
    inner = _length(words[start:])
    return start + inner if inner else 0
