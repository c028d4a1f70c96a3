"""`completion`: Tab completion for bash, zsh and fish."""

from __future__ import annotations

import contextlib
import io
import re
from inspect import isawaitable
from typing import TYPE_CHECKING

from elelem.base.threads import run_blocking
from elelem.host.flags import Parser, global_help

if TYPE_CHECKING:
    from elelem.host.host import Host

# Each script asks elelem, so that plugins' verbs and providers complete too.
_ASK = "elelem completion --words"
_SCRIPTS = {
    "bash": f"""\
_elelem() {{
    local IFS=$'\\n'
    COMPREPLY=($({_ASK} -- "${{COMP_WORDS[@]:1:COMP_CWORD}}" 2>/dev/null))
}}
complete -o default -F _elelem elelem""",
    "zsh": f"""\
_elelem() {{
    local -a found=(${{(f)"$({_ASK} -- "${{(@)words[2,CURRENT]}}" 2>/dev/null)"}})
    compadd -a found || _files
}}
compdef _elelem elelem""",
    "fish": f"""\
complete -c elelem -a '({_ASK} -- (commandline -opc)[2..] (commandline -ct | string collect -a) \
2>/dev/null)'""",
}


def completion(host: Host, arguments: list[str]) -> int:
    if arguments[:2] == ["--words", "--"]:
        *before, typed = arguments[2:] or [""]
        for word in sorted(set(_candidates(host, before, typed))):
            if word.startswith(typed) and re.fullmatch(r"[\w.-]+", word):
                print(word)
        return 0
    parser = Parser(
        "completion", 'In your shell\'s start-up file: eval "$(elelem completion bash)"'
    )
    parser.add_argument("shell", choices=list(_SCRIPTS))
    print(_SCRIPTS[parser.parse_args(arguments).shell])
    return 0


def _candidates(host: Host, before: list[str], typed: str) -> list[str]:
    previous = before[-1] if before else ""
    if previous in ("-p", "--provider"):
        return list(host.registry.registered("provider"))
    if previous == "--effort":
        return ["none", "min", "low", "medium", "high", "max"]
    takes_id = previous in ("--resume", "approve", "deny", "show", "export", "delete")
    if (takes_id or (before[:1] == ["diff"] and "--all" in before)) and typed[:1] != "-":
        return [each.id for each in host.conversations.list(20)]
    if not before and typed[:1] != "-":
        return list(host.registry.registered("verb"))
    help = _help(host, before[0] if before else "chat")
    if typed[:1] == "-":
        return re.findall(r"(?<![\w-])--[a-z][a-z-]*", help)
    flag = re.escape(previous) if previous[:1] == "-" else " " if len(before) == 1 else "(?!)"
    choices = re.search(rf"(?m)^ +{flag} ?\{{([\w,-]+)\}}", help)
    return choices[1].split(",") if choices else []


def _help(host: Host, name: str) -> str:
    """Only a built-in verb is asked: another might not know --help, and would run."""
    verb = host.registry.registered("verb").get(name)
    if not any(p.origin == "built-in" and verb in p.registered for p in host.plugins) or not verb:
        return global_help()
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        if isawaitable(status := verb.value(["--help"])):
            run_blocking(status)  # type: ignore[arg-type]
    return text.getvalue()
