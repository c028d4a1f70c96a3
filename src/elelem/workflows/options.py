"""The flags of `run` and `repl`, and the environment variables behind them."""

import argparse
import json
import math
import os
from typing import Any

from msgspec import Struct

from elelem.base.user_text import user_text
from elelem.host.errors import HostError, UsageError
from elelem.host.flags import Parser
from elelem.host.host import Host

_ADAPTERS = ("mock", "live", "anthropic")


class RunOptions(Struct, frozen=True):
    """Plain data. An `adapter` of None means the provider that -p names."""

    name: str = ""
    input: dict[str, Any] = {}
    adapter: str | None = "mock"
    workers: int = 8
    trace_live: bool = False
    output_trace: str | None = None


def shared_flags(verb: str, description: str) -> Parser:
    parser = Parser(verb, description)
    add = parser.add_argument
    add("--adapter", choices=_ADAPTERS, help="who answers for agents, without -p (mock)")
    add("--workers", type=_count, metavar="N", help="branches at once (8; 256 with --queue)")
    add("--trace-live", action="store_true", help="print tasks, model rounds and tool calls")
    return parser


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not a whole number of at least 1")
    return int(text)


def shared_options(host: Host, flags: argparse.Namespace) -> RunOptions:
    adapter = flags.adapter
    if "provider" not in host.flags:
        adapter = adapter or os.environ.get("AGENTLANG_ADAPTER", "").strip().lower() or "mock"
        if adapter not in _ADAPTERS:
            raise UsageError(f"AGENTLANG_ADAPTER is one of {', '.join(_ADAPTERS)}, not {adapter!r}")
    elif adapter not in (None, "mock"):
        raise UsageError(f"--adapter {adapter} and -p each choose a provider; give only one")
    switch = os.environ.get("AGENTLANG_TRACE_LIVE", "").strip().lower()
    trace_live = flags.trace_live or switch in ("1", "true", "yes", "on")
    workers = flags.workers or (256 if getattr(flags, "queue", False) else 8)
    return RunOptions(adapter=adapter, workers=workers, trace_live=trace_live)


def number_from_environment(name: str) -> float | None:
    if not (text := os.environ.get(name, "").strip()):
        return None
    try:
        if 0 < (number := float(text)) < math.inf:
            return number
    except ValueError:
        pass
    raise HostError(f"{name} must be a number above 0, not {text!r}")


def parse_input(text: str) -> dict[str, Any]:
    """Raises ValueError."""

    def refuse(constant: str) -> None:
        raise ValueError(f"{constant} is not JSON")

    try:
        value = json.loads(user_text(text, "it"), parse_constant=refuse)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(value, dict):
        raise ValueError('it must be a JSON object, such as {"topic": "moss"}')
    return value
