"""Agents, lessons, stats and status, each at three resolutions."""

import asyncio
import csv
import io
from collections.abc import Iterable, Sequence

import msgspec

from elelem.base.text import counted
from elelem.base.threads import run_blocking
from elelem.delegates import Agent, DelegateError, Delegates, Status
from elelem.delegates.stats import Record, best
from elelem.host.flags import Parser
from elelem.host.host import Host
from elelem.host.text import visible

_RECENT_LESSONS = 10


def verb(host: Host, name: str, description: str, arguments: list[str]) -> int:
    parser = Parser(name, f"{description.capitalize()}.")
    details = ("overview", "table", "full")
    parser.add_argument("--detail", type=str.lower, choices=details, default="table")
    detail = parser.parse_args(arguments).detail
    delegates: Delegates = host.registry.get_service("delegates")
    if host.settings.json:
        print(msgspec.json.encode({"type": name, name: _data(delegates, name)}).decode())
    else:
        print(visible(render(delegates, name, detail, for_model=False)))
    return 0


def render(delegates: Delegates, name: str, detail: str, *, for_model: bool) -> str:
    """The model's asking starts no program, and shows it no record that is not trusted."""
    if name == "agents":
        return _agents(delegates, detail, versions=not for_model)
    if name == "status":
        statuses = delegates.statuses() or [Status()]
        gap = "\n" if detail == "overview" else "\n\n"
        return gap.join(_status(status, detail) for status in statuses)
    foreign = not for_model or delegates.trusts()
    memory = delegates.memory
    if foreign and not delegates.trusts():
        read = memory.lessons if name == "lessons" else memory.stats
        if read(foreign=True) != read(foreign=False):
            delegates.on_notice(
                f"Some of these {name} came from elsewhere. "
                "They steer nothing until you run `elelem trust`."
            )
    if name == "lessons":
        return _lessons(delegates, detail, foreign)
    return _stats(memory.stats(foreign=foreign), detail)


def _data(delegates: Delegates, name: str) -> object:
    if name == "agents":
        return [dict(zip(_AGENT_COLUMNS, row, strict=True)) for row in _agent_rows(delegates)]
    if name == "status":
        return delegates.statuses()
    return (delegates.memory.lessons if name == "lessons" else delegates.memory.stats)(foreign=True)


_AGENT_COLUMNS = ("name", "available", "recommended")


def _agent_rows(delegates: Delegates) -> list[tuple[str, bool, bool]]:
    _ = delegates.mode  # raises for a bad CODE_MODE, which `choose` below would pass for no agent
    available = delegates.available()
    try:
        chosen = delegates.choose(quietly=True)
    except DelegateError:
        chosen = None
    return [(a.name, a in available, a is chosen) for a in delegates.agents.values()]


def _agents(delegates: Delegates, detail: str, *, versions: bool) -> str:
    available = delegates.available()
    if detail == "overview":
        return f"{counted(len(available), 'agent')}: {', '.join(a.name for a in available)}"
    if detail == "table":
        return _csv(_AGENT_COLUMNS, _agent_rows(delegates))

    async def describe(agent: Agent) -> str:
        if agent not in available:
            return f"{agent.name}: not installed"
        facts = ["available"]
        if versions:
            facts.append(f"version {await agent.version(delegates.env) or 'unknown'}")
        facts.append(f"model {agent.model(delegates.env) or 'unset'}")
        if agent.external and not delegates.confines(agent):
            facts.append("runs outside elelem's sandbox")
        if delegates.distrust(agent):
            facts.append("needs `elelem trust` here")
        return f"{agent.name}: {', '.join(facts)}"

    async def describe_all() -> list[str]:
        return await asyncio.gather(*map(describe, delegates.agents.values()))

    return "\n".join(run_blocking(describe_all()))


def _lessons(delegates: Delegates, detail: str, foreign: bool) -> str:
    lessons = delegates.memory.lessons(foreign=foreign)
    if detail == "overview" or not lessons:
        return counted(len(lessons), "lesson")
    if detail == "table":
        rows = [(each.agent, each.task, each.error) for each in lessons[-_RECENT_LESSONS:]]
        return _csv(("agent", "task", "error"), rows)
    return "\n".join(
        f'{each.time} {each.agent} "{each.task}": {each.error}; '
        f"files: {', '.join(each.files) or 'none'}"
        for each in lessons
    )


def _stats(records: dict[str, Record], detail: str) -> str:
    records = {name: record for name, record in sorted(records.items()) if record.runs}
    if not records:
        return "no attempts yet"

    def rate(record: Record) -> str:
        return f"{record.successes / record.runs:.0%}"

    if detail == "overview":
        by_rate = sorted(records, key=lambda name: -records[name].successes / records[name].runs)
        record = records[name := best(by_rate, records)]
        checked = f"{record.checked_successes}/{record.checked_runs}"
        return f"best={name} success={rate(record)} checked={checked}"
    if detail == "table":
        return _csv(
            ("agent", "runs", "successes", "rate", "checked_runs", "checked_successes"),
            [
                (name, r.runs, r.successes, rate(r), r.checked_runs, r.checked_successes)
                for name, r in records.items()
            ],
        )
    return "\n".join(
        f"{name}: {counted(r.runs, 'run')}, {r.successes} ok, {r.failures} failed, "
        f"mean {r.total_ms / r.runs / 1000:.0f} s; passed {r.checked_successes} of "
        f"{counted(r.checked_runs, 'check')}, {r.claimed_successes} only claimed"
        + (f"; known cost ${r.total_cost:.2f}" if r.total_cost else "")
        for name, r in records.items()
    )


def _status(status: Status, detail: str) -> str:
    if status.state == "idle":
        return "CODE_STATUS: idle" if detail == "overview" else "state: idle"
    if detail == "overview":
        return f"CODE_STATUS: {status.state} | agent={status.agent} | progress={status.progress}%"
    fields = {
        "state": status.state,
        "agent": status.agent,
        "task": status.task,
        "progress": f"{status.progress}%",
        "detail": status.detail,
        "read": ", ".join(status.read),
        "written": ", ".join(status.written),
    }
    lines = [f"{name}: {value}".rstrip() for name, value in fields.items()]
    if detail == "full":
        rows = [(each.time, each.action, each.target) for each in status.actions]
        lines.append(_csv(("time", "action", "target"), rows))
    return "\n".join(lines)


def _csv(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([columns, *(map(_cell, row) for row in rows)])
    return text.getvalue().rstrip("\n")


def _cell(value: object) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text  # or it is a formula
