"""The flags that every verb accepts."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

from elelem.base.user_text import user_text
from elelem.engine.profile import EFFORTS
from elelem.host.errors import UsageError

__all__ = ["Parser"]

Flags = dict[str, Any]


class Parser(argparse.ArgumentParser):
    """An `argparse` parser for a verb's own arguments, whose help lists the global flags too."""

    def __init__(self, verb: str = "", description: str | None = None, **options: Any) -> None:
        options.setdefault("prog", f"elelem {verb}".strip())
        # Given no width, argparse imports shutil, and with it three compressors, at every start.
        options.setdefault("formatter_class", partial(argparse.HelpFormatter, width=78))
        super().__init__(description=description, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")

    def format_help(self, *args: Any, **kwargs: Any) -> str:  # Python 3.15 passes a formatter
        own = super().format_help(*args, **kwargs)
        return f"{own}\n{global_help()}" if self.add_help else own


def _positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"{text} is not a number above 0")
        return value

    return number


def global_parser() -> Parser:
    parser = Parser(add_help=False, argument_default=argparse.SUPPRESS)
    add = parser.add_argument_group("global flags").add_argument
    add("-p", "--provider", metavar="NAME", help="default: one whose key is set or stored")
    add("--model", metavar="ID", help="any model id that the provider accepts")
    add(
        "--effort",
        type=str.lower,
        choices=("min", *EFFORTS),
        metavar="LEVEL",
        help="how hard to think: none, min, low, medium, high or max",
    )
    add("--context-window", type=_positive(int), metavar="TOKENS", help="the model's window")
    add("--system-prompt", metavar="TEXT", help="put this first in the system prompt")
    add(
        "--plugin",
        dest="plugins",
        action="append",
        metavar="FILE",
        help="load a plugin file or module",
    )
    add(
        "-c",
        "--continue",
        dest="latest",
        action="store_true",
        help="go on with this project's latest conversation",
    )
    add("--resume", metavar="ID", help="go on with that conversation")
    add("--yes", action="store_true", help="make changes and run sandboxed commands unasked")
    add("--plan", action="store_true", help="change nothing: commands run read-only")
    add("--check", metavar="COMMAND", help="the work is done only when this command passes")
    add("--tests-may-change", action="store_true", help="accept tests that expect something new")
    add("--max-rounds", type=_positive(int), metavar="N", help="stop a turn after N rounds (200)")
    add("--max-cost", type=_positive(float), metavar="USD", help="stop once this much is spent")
    add("--network", action="store_true", help="let commands and tools use the network")
    add(
        "--allow-host",
        dest="allow_hosts",
        action="append",
        metavar="HOST",
        help="let them reach HOST[:PORT], *.HOST or `packages`",
    )
    add("--add-dir", dest="add_dirs", action="append", metavar="DIR", help="also grant this folder")
    add("--no-sandbox", dest="sandbox", action="store_false", help="run commands unconfined")
    add("--json", action="store_true", help="print JSON; a turn's events go one a line")
    return parser


def global_help() -> str:
    return global_parser().format_help().partition("\n\n")[2]


def split(arguments: Sequence[str]) -> tuple[Flags, list[str]]:
    """The global flags that were given, and the rest. `--` ends the flags, and is kept."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    flags, rest = global_parser().parse_known_args(arguments[:end])
    user_text(getattr(flags, "system_prompt", ""), "--system-prompt")
    return vars(flags), [*rest, *arguments[end:]]
