"""Programs whose arguments are another command: `env`, `xargs`, `sh -c`, `eval` and their like."""

import re

import msgspec

from elelem.workspace.bash_syntax import Word

ELEVATING = ("sudo", "doas", "pkexec", "su")
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "ash", "su")
# These change what later words mean, or run text that is not in the command.
_OPAQUE = ("source", ".", "alias", "hash", "enable", "let", "coproc", "fc", "mapfile", "readarray")
_FIND_ACTIONS = ("-exec", "-execdir", "-ok", "-okdir")

# Each wrapper's options that take a value, and how many operands come before the command.
_WRAPPERS = {
    "builtin": ("", 0),
    "busybox": ("", 0),
    "chroot": ("--userspec --groups", 1),
    "command": ("", 0),
    "doas": ("-u -C", 0),
    "env": ("-u -C -a -S --unset --chdir --argv0 --split-string", 0),
    "exec": ("-a", 0),
    "flock": ("-w -E --timeout --conflict-exit-code", 1),
    "ionice": ("-c -n --class --classdata", 0),
    "nice": ("-n --adjustment", 0),
    "nohup": ("", 0),
    "pkexec": ("--user", 0),
    "setsid": ("", 0),
    "stdbuf": ("-i -o -e --input --output --error", 0),
    "sudo": ("-u -g -h -p -r -t -C -D -R -T -U --user --group --host --prompt --chdir", 0),
    "taskset": ("", 1),
    "time": ("-f -o --format --output", 0),
    "timeout": ("-k -s --kill-after --signal", 1),
    "watch": ("-n --interval", 0),
    "xargs": ("-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs", 0),
}


class Inner(msgspec.Struct, frozen=True):
    commands: list[list[Word]] = []
    scripts: list[Word] = []
    assigned: list[str] = []
    certain: bool = True


def unwrap(program: str, arguments: list[Word]) -> Inner:
    """What `program` would run, given these arguments."""
    if program in _OPAQUE:
        return Inner(certain=False)
    if program in _SHELLS:
        return _shell(arguments)
    if program == "eval":
        return Inner(scripts=[_joined(arguments)])
    if program == "trap":
        return Inner(scripts=[word for word in arguments if not word.text.startswith("-")][:1])
    if program == "find":
        return _find(arguments)
    if program == "read":
        return Inner(assigned=[word.text for word in arguments if not word.text.startswith("-")])
    if program in ("printf", "test", "[", "[["):
        return Inner(certain=not _evaluates_names(program, arguments))
    if program in ("export", "declare", "typeset", "local", "readonly", "unset"):
        return Inner(assigned=[word.text.partition("=")[0] for word in arguments])
    if program in _WRAPPERS:
        return _wrapper(program, arguments)
    return Inner()


def only_wraps(program: str) -> bool:
    return program in _WRAPPERS and program not in ELEVATING


def _evaluates_names(program: str, arguments: list[Word]) -> bool:
    """Bash runs the substitution in a name such as `a[$(x)]`, even one held in a variable."""
    if program == "printf":
        return any(word.text.startswith("-v") or not word.literal for word in arguments[:1])
    operators = r"-v|-(eq|ne|lt|le|gt|ge)" if program == "[[" else "-v"
    return any(re.fullmatch(operators, word.text) for word in arguments)


def _joined(words: list[Word]) -> Word:
    return Word(" ".join(word.text for word in words), all(word.literal for word in words))


def _shell(arguments: list[Word]) -> Inner:
    """A script given with -c can be read. One in a file or on standard input cannot."""
    has_script, certain, skip = False, True, False
    for word in arguments:
        if skip:
            skip = False
        elif word.text.startswith(("-", "+")):
            has_script |= bool(re.fullmatch(r"-[a-zA-Z]*c[a-zA-Z]*|--command", word.text))
            skip = bool(re.fullmatch(r"[-+][a-zA-Z]*[oO]|--rcfile|--init-file", word.text))
            certain &= bool(re.fullmatch(r"-[celuxo]+|--", word.text))
        elif has_script:
            return Inner(scripts=[word], certain=certain)
        else:
            certain = False
    return Inner(certain=False)


def _find(arguments: list[Word]) -> Inner:
    commands: list[list[Word]] = []
    inside = False
    for word in arguments:
        if not inside:
            if inside := word.text in _FIND_ACTIONS:
                commands.append([])
        elif word.text in (";", "+"):
            inside = False
        else:
            commands[-1].append(Word(word.text, word.literal and "{}" not in word.text))
    return Inner(commands)


def _wrapper(program: str, arguments: list[Word]) -> Inner:
    options, operands = _WRAPPERS[program]
    valued = options.split()
    start, given = 0, []
    while start < len(arguments) and (text := arguments[start].text).startswith("-"):
        start += 1
        if text == "--":
            break
        option, has_value = _last_option(text, valued)
        given.append(option)
        start += option in valued and not has_value
    start += operands
    assigned = []
    while start < len(arguments) and re.match(r"[^/=]+=", arguments[start].text):
        assigned.append(arguments[start].text.partition("=")[0])
        start += 1
    command = arguments[start:]
    if program == "command" and {"-v", "-V"} & set(given):
        return Inner()
    if program == "watch":
        return Inner(scripts=[_joined(command)])
    if program == "flock" and command and command[0].text in ("-c", "--command"):
        return Inner(scripts=command[1:2])
    certain = all(word.literal for word in arguments[:start])
    if program == "env" and {"-S", "--split-string"} & set(given):
        certain = False
    if program == "time" and command and command[0].text in ("!", "{", "if", "for", "while"):
        certain = False
    if program == "xargs" and command:
        # Its input adds arguments, which for these is the command itself.
        certain &= command[0].text.rpartition("/")[2] not in (*_WRAPPERS, *_SHELLS, "find")
    return Inner([command], assigned=assigned, certain=certain)


def _last_option(word: str, valued: list[str]) -> tuple[str, bool]:
    """The option that ends a word such as `-iu` or `--user=x`, and whether its value is in it."""
    if word.startswith("--"):
        name, equals, _ = word.partition("=")
        return next((option for option in valued if option.startswith(name)), name), bool(equals)
    for position, letter in enumerate(word[1:], start=2):
        if f"-{letter}" in valued:
            return f"-{letter}", position < len(word)
    return f"-{word[-1]}", False
