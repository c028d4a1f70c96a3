"""`prove`: judge the working tree against a commit, with no model."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

import msgspec

from elelem.base.text import both_ends
from elelem.base.threads import call_off_loop
from elelem.host.errors import HostError, UsageError
from elelem.host.events import Notice
from elelem.host.flags import Parser
from elelem.host.session import Session
from elelem.host.text import visible
from elelem.proof import report
from elelem.proof.change.since_commit import BaseCommit, changed_since_commit, find_base
from elelem.proof.edits import ChangedFiles
from elelem.proof.kept_baseline import KeptBaseline
from elelem.proof.prover import Judgement, Prover

if TYPE_CHECKING:
    from elelem.host.host import Host

_OUTPUT_CHARACTERS = 6000


async def prove(host: Host, arguments: list[str]) -> int:
    options = _parse(host, arguments)
    base = await call_off_loop(find_base, host.root, options.base)
    async with Session(host) as session:
        session.on(Notice, lambda notice: _say(notice.text))
        show = (lambda step: _say(f"{step}…")) if sys.stderr.isatty() else None
        changed = await call_off_loop(changed_since_commit, host.root, base)
        judgement = await judge(session, options.command, base, changed, options.timeout, show)
    proof = judgement.proof
    if proof.verdict == "failed":
        _say(both_ends(host.redact(judgement.check.output), _OUTPUT_CHARACTERS))
    if judgement.check.run.timed_out:
        raise HostError(
            f"the check timed out: `{options.command}` had not ended after {options.timeout:g} s, "
            "and was stopped; if it needs longer, pass --timeout SECONDS or set check_timeout"
        )
    if host.settings.json:
        import json  # unlike msgspec, it can spell a path that is not UTF-8

        print(json.dumps(msgspec.to_builtins(proof)))
    else:
        text = report.markdown(proof) if options.markdown else "\n".join(report.report_lines(proof))
        print(visible(text))
    return 0 if proof.ok else 4


def _parse(host: Host, arguments: list[str]) -> argparse.Namespace:
    parser = Parser(
        "prove",
        "Judge the working tree, untracked files included, against a commit. The check runs in "
        "private copies. Exit status: 0 proven or unbroken, 4 suspect or failed.",
    )
    add = parser.add_argument
    add("command", nargs="*", metavar="COMMAND", help="the check, in quotes, as in 'pytest -q'")
    add("--base", default="HEAD", metavar="REF", help="the commit with the old code (HEAD)")
    add("--markdown", action="store_true", help="print the report for a pull request")
    add("--timeout", type=float, metavar="SECONDS", help="for each run (check_timeout, 900)")
    options, unknown = parser.parse_known_args(arguments)
    if unknown or options.command[1:]:
        parser.error("put the whole check in quotes, as in `elelem prove 'pytest -q'`")
    options.command = options.command[0] if options.command else host.settings.check or ""
    if not options.command.strip():
        parser.error("name the check, as in `elelem prove 'pytest -q'`")
    if options.markdown and host.settings.json:
        raise UsageError("choose either --json or --markdown")
    if options.timeout is None:
        options.timeout = host.settings.check_timeout
    if not 0 < options.timeout < float("inf"):
        parser.error("--timeout needs a number of seconds above 0")
    return options


async def judge(
    session: Session,
    command: str,
    base: BaseCommit,
    changed: ChangedFiles,
    timeout: float,
    on_step: Callable[[str], None] | None = None,
) -> Judgement:
    host = session.host
    settings = host.settings
    network = settings.network, settings.allow_hosts
    grants = settings.sandbox, network, settings.add_dirs, settings.permissions
    kept = KeptBaseline(host.project_state_dir / "proved", base, command, grants, settings.shell)
    known = kept.load()
    prover = Prover(
        command,
        shell_in=session.shell_in,
        timeout=timeout,
        before=known,
        tests_may_change=settings.tests_may_change,
        on_step=on_step or (lambda step: None),
    )
    judgement = await prover.judge_untouched(host.root, changed)
    is_patched = any(finding.kind == "dependency" for finding in judgement.proof.suspect)
    # If both runs fail, the cause may be a passing one, such as a service that is down.
    before, is_lasting = prover.before, judgement.check.passed and not is_patched
    if before and is_lasting and not (known or before.timed_out):
        kept.save(before, host.redact)
    return judgement


def _say(text: str) -> None:
    print(visible(text), file=sys.stderr)
