"""`elelem code`: one attempt, or a race."""

import argparse
import contextlib
import sys

from elelem.base.text import both_ends, counted
from elelem.base.threads import run_blocking
from elelem.base.user_text import user_text
from elelem.delegates import Agent, Race, Result
from elelem.delegates.checker import SUSPECT
from elelem.delegates.dispatcher import TIMEOUT
from elelem.delegation.events import RaceFinished
from elelem.delegation.live_status import LiveStatus
from elelem.delegation.service import HostDelegates
from elelem.engine.decisions import Deny
from elelem.host.display.tables import columns
from elelem.host.errors import HostError, UsageError
from elelem.host.events import Notice
from elelem.host.first_choice import offer_choices
from elelem.host.flags import Parser
from elelem.host.host import Host
from elelem.host.no_provider import can_offer
from elelem.host.session import Session
from elelem.host.store.changes import TurnChanges
from elelem.host.text import one_line, visible
from elelem.proof.report import report_lines

_FILES_LISTED = 200


def code(host: Host, arguments: list[str]) -> int:
    options = _parse(host, arguments)
    if can_offer(host.default_provider()):
        choose = host.registry.get_service("delegates").choose
        if any(not choose(name, quietly=True).external for name in options.agent):
            offer_choices(host)
    live = None if host.settings.json else LiveStatus(numbered=len(options.agent) > 1)
    session = host.session(host.conversations.new(), output=live)
    delegates: HostDelegates = host.registry.get_service("delegates").through(session)
    try:
        return run_blocking(_run(session, delegates, options, live))
    except KeyboardInterrupt:
        is_untouched = len(options.agent) > 1 and not delegates.has_changed_files
        left = "the project is untouched" if is_untouched else "see `elelem diff`"
        print(f"elelem: interrupted; {left}", file=sys.stderr)
        return 130


def _parse(host: Host, arguments: list[str]) -> argparse.Namespace:
    parser = Parser("code", "Hand a task to a coding agent. Several agents race, under --check.")
    add = parser.add_argument
    add("task", nargs="+", help="what to do; put -- before a task that starts with a dash")
    add("--agent", action="append", metavar="NAME", help="see `elelem agents`; default: the best")
    add("--all", action="store_true", help="in a race, wait for every agent and compare")
    add("--timeout", type=float, default=TIMEOUT, metavar="SECONDS", help="for each agent (1800)")
    options = parser.parse_args(arguments)
    options.task = user_text(" ".join(options.task), "the task")
    options.agent = options.agent or [None]
    if not options.task.strip():
        raise UsageError('the task is empty; say what to do, as in: elelem code "fix the tests"')
    if not options.timeout > 0:
        raise UsageError("--timeout must be a number of seconds above 0")
    if len(options.agent) > 1 and not host.settings.check:
        raise UsageError("a race needs --check COMMAND to tell who has won")
    if options.all and len(options.agent) == 1:
        raise UsageError("--all is for a race; give --agent more than once")
    if host.settings.plan:
        raise UsageError("--plan lets nothing change; use `elelem ask --plan` instead")
    if not host.settings.toolkit:
        raise HostError("coding is switched off by CODER_ENABLED; unset it")
    return options


async def _run(
    session: Session, delegates: HostDelegates, options: argparse.Namespace, live: LiveStatus | None
) -> int:
    async with session:
        delegates.typed = True
        agents = [delegates.choose(name) for name in options.agent]
        _clear_to_start(session, delegates, agents)
        task, check, names = options.task, session.settings.check, [a.name for a in agents]
        drawing = live.drawing() if live else contextlib.nullcontext()
        delegates.label = f"code {task}"
        with drawing:
            ending: Result | Race
            if check and len(agents) > 1:
                ending = await delegates.arace(
                    task, names, check=check, timeout=options.timeout, wait_for_all=options.all
                )
                session.emit(RaceFinished(ending))
            else:
                ending = await delegates.arun(
                    task, agent=names[0], check=check, timeout=options.timeout
                )
    if isinstance(ending, Race):
        if live:
            _report_race(ending, delegates.recorded(), live)
        return 0 if ending.applied else 4 if ending.winner is None else 1
    if live:
        _report(ending, delegates.recorded(), live)
    return 0 if ending.ok else 4 if ending.outcome == "check_failed" else 1


def _clear_to_start(session: Session, delegates: HostDelegates, agents: list[Agent]) -> None:
    """Whatever would spoil an attempt at its end is found before anybody pays for it."""
    for agent in agents:
        if isinstance(verdict := session.judge("code", delegates.access(agent.name)), Deny):
            raise HostError(f"{agent.name} may not run. {verdict.reason.partition(' Do not')[0]}")
    if session.settings.check and session.settings.sandbox and not session.shell.confined:
        raise HostError("there is no sandbox for the check; install bubblewrap or use --no-sandbox")
    delegates.require_sandbox(agents)
    for agent in dict.fromkeys(agent for agent in agents if agent.external):
        is_confined = delegates.confines(agent)
        session.emit(Notice(delegates.warning(agent), "info" if is_confined else "warning"))
        for flag in ("model", "max_cost", "max_rounds"):
            if flag in session.host.flags:
                unused = f"--{flag.replace('_', '-')} binds only native, not {agent.name}."
                session.emit(Notice(unused, "warning"))


def _report(result: Result, recorded: TurnChanges | None, live: LiveStatus) -> None:
    if result.summary and result.summary != result.error:
        print(visible(result.summary), flush=True)
    _list_files(result, recorded, live)
    ending = result.outcome.replace("_", " ")
    if result.ok:
        ending = "passed the check" if result.checked else "finished, with no check to prove it"
    elif result.outcome == "unmerged":
        ending = "passed the check" if result.checked else "finished"
    elif result.outcome in ("check_failed", "unchanged"):
        ending = "failed"
    spent = ", ".join(text for text in _figures(result) if text != "-")
    error = _error_beside_verdict(result)
    live.say(f"{result.agent} {ending} ({spent}){': ' if error else '.'}{error}")
    _show_verdict(result, live)


def _report_race(race: Race, recorded: TurnChanges | None, live: LiveStatus) -> None:
    rows = [("#", "agent", "outcome", "verdict", "files", "time", "tokens", "cost")]
    for number, result in enumerate(race.results, 1):
        files = "-" if result.outcome == "stopped" else str(len(result.files))
        outcome = "passed" if result.ok else result.outcome.replace("_", " ")
        verdict = result.proof.verdict if result.proof else "-"
        rows.append((str(number), result.agent, outcome, verdict, files, *_figures(result)))
    print(columns(rows))
    for number, (result, diff) in enumerate(zip(race.results, race.diffs, strict=True), 1):
        if error := _error_beside_verdict(result):
            print(f"{number} {result.agent}: {one_line(both_ends(error, 300), 400)}")
        if result.proof and result.proof.verdict == "suspect":
            print(visible("\n".join(report_lines(result.proof)[1:])))
        if number - 1 != race.winner:
            for note in result.notes:
                print(visible(f"  {note}"))
        if diff:
            print(visible(f"{number} {result.agent}'s diff: {diff}"))
    sys.stdout.flush()
    if race.winner is None:
        live.say(f"No change passed the check. {race.error or _state_after_losing(race)}")
        return
    winner = race.results[race.winner]
    label = f"{race.winner + 1} {winner.agent}"
    if race.error:
        live.say(f"{label} passed, but was not applied: {race.error}. Its diff is kept.")
    else:
        live.say(f"Applied the change of {label}.")
        _list_files(winner, recorded, live)
        _show_verdict(winner, live)


def _state_after_losing(race: Race) -> str:
    findings = [found for each in race.results if each.proof for found in each.proof.suspect]
    if any(found.kind == "dependency" for found in findings):
        return "Nothing was merged, but see whether the project's own dependencies were patched."
    return "The project is untouched."


def _error_beside_verdict(result: Result) -> str:
    """A suspect change's error ends with its evidence, which the verdict's lines give too."""
    if result.proof and result.proof.verdict == "suspect":
        return result.error.partition(f"{SUSPECT}:")[0] + f"{SUSPECT}."
    return result.error


def _show_verdict(result: Result, live: LiveStatus) -> None:
    for line in report_lines(result.proof) if result.proof else ():
        live.say(line)


def _list_files(result: Result, recorded: TurnChanges | None, live: LiveStatus) -> None:
    recorded = None if result.diff else recorded
    files = [change.path for change in recorded.files] if recorded else result.files
    if result.diff:
        count = counted(len(result.files), "file")
        live.say(f"The project is untouched. The change to {count} is in {result.diff}")
    elif files:
        live.say(f"Changed {counted(len(files), 'file')} (`elelem diff`, `elelem undo`):")
    for path in files[:_FILES_LISTED]:
        live.say(f"  {one_line(path, 1000)}")
    if len(files) > _FILES_LISTED:
        live.say(f"  and {len(files) - _FILES_LISTED:,} more")
    for note in (*(recorded.notes if recorded else ()), *result.notes):
        live.say(note)


def _figures(result: Result) -> tuple[str, str, str]:
    tokens = result.usage.input_tokens + result.usage.output_tokens
    return (
        f"{result.seconds:.1f} s",
        f"{tokens:,} tokens" if tokens else "-",
        "-" if result.cost is None else f"${result.cost:.2f}",
    )
