"""What `elelem doctor` prints."""

import contextlib
import platform
from importlib.util import find_spec

import msgspec

from elelem.base import programs
from elelem.base.threads import call_off_loop
from elelem.base.version import __version__
from elelem.doctor import setup
from elelem.doctor.stores import UNUSABLE, examine_state
from elelem.doctor.trials import TrialResult, try_guards
from elelem.errors import ElelemError
from elelem.host.display.tables import columns
from elelem.host.flags import Parser
from elelem.host.host import Host
from elelem.host.keys.store import source_of
from elelem.host.no_provider import NO_PROVIDER
from elelem.host.text import visible
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.paths import Workspace
from elelem.workspace.sandbox.listener import can_pause
from elelem.workspace.shell import Shell

_EXTRAS = {
    "local": ("xllamacpp", "the embedded model"),
    "durable": ("dbos", "durable workflows"),
    "mcp": ("mcp", "MCP servers"),
    "acp": ("acp", "editors"),
    "bedrock": ("botocore", "Amazon Bedrock"),
    "vertex": ("google.auth", "Google Vertex"),
    "azure": ("azure.identity", "Azure's Entra sign-in"),
    "tracing": ("opentelemetry.sdk", "traces"),  # the mcp extra brings the API alone
}
_PROGRAMS = {"git": "the git tool needs it", "rg": "searches are quicker with ripgrep"}
_WITHOUT_PAUSING = {
    "changing a mode outside the workspace": "commands cannot be paused here",
    "reading .env": "commands cannot be paused here, so each asks first if it could",
    "signalling an outside process": "commands cannot be paused here, and Linux is before 6.12",
}


async def report(host: Host, arguments: list[str]) -> int:
    Parser(
        "doctor",
        "Try each guard of the sandbox on decoys, examine the saved state, and list what is "
        "installed and what is taken over from .claude/ and .agents/. "
        "No model is called. Exits 1 if there is no sandbox, if it allows something "
        "that it should block, or if saved state cannot be used.",
    ).parse_args(arguments)
    sandbox, fault = await _sandbox(host)
    state = await call_off_loop(examine_state, host)
    broken = [
        f"Cannot use the {each.name}: {each.detail}." for each in state if each.verdict == UNUSABLE
    ]
    sections = {
        "system": [_system()],
        "provider": _provider(host),
        "sandbox": sandbox,
        "state": state,
        "extras": [_extra(name, *about) for name, about in _EXTRAS.items()],
        "programs": [
            TrialResult(name, "installed", path)
            if (path := programs.find(name, host.root, system_first=name == "git"))
            else TrialResult(name, "missing", why)
            for name, why in _PROGRAMS.items()
        ],
    }
    items = setup.survey(host)
    if host.settings.json:
        taken_over = {"setup": setup.as_json(items)} if items else {}
        print(msgspec.json.encode({**sections, **taken_over}).decode())
    else:
        for title, findings in sections.items():
            print(visible(_section(title, findings)), end="\n\n")
        if items:
            print(visible(setup.section(items, host.root)), end="\n\n")
        print(visible("\n".join([fault or _all_clear(sandbox), *broken])))
    return 1 if fault or broken else 0


def _section(title: str, findings: list[TrialResult]) -> str:
    rows = [
        (each.name, f"{each.verdict} ({each.detail})" if each.detail else each.verdict)
        for each in findings
    ]
    return f"{title.capitalize()}\n{columns(rows, indent='  ')}"


def _all_clear(sandbox: list[TrialResult]) -> str:
    verdicts = {finding.verdict for finding in sandbox}
    remarks = ["The sandbox works."]
    remarks += ["What it allows above is expected here."] * ("allowed" in verdicts)
    remarks += ["Not every guard could be tried."] * ("untested" in verdicts)
    return " ".join(remarks)


def _system() -> TrialResult:
    system = f"{platform.system()} {platform.release()} {platform.machine()}"
    return TrialResult("elelem", __version__, f"Python {platform.python_version()}, {system}")


def _extra(name: str, module: str, purpose: str) -> TrialResult:
    with contextlib.suppress(ModuleNotFoundError):  # the package above the module
        if find_spec(module):
            return TrialResult(name, "installed", f"for {purpose}")
    advice = f"for {purpose}, run `pip install '.[{name}]'` in elelem's checkout"
    return TrialResult(name, "missing", advice)


def _provider(host: Host) -> list[TrialResult]:
    slots = host.registry.get_service("key_slots") or {}

    def source(name: str) -> str:
        return source_of(slots[name.lower()]) if name.lower() in slots else ""

    chosen, findings = NO_PROVIDER, []
    try:
        chosen = host.default_provider()
        details = f"model {host.driver().model}", source(chosen), "no request was sent"
        findings.append(TrialResult(chosen, "chosen", "; ".join(filter(None, details))))
    except ElelemError as error:
        findings.append(TrialResult(chosen, "unusable", host.redact(str(error))))
    for name, provider in host.registry.registered("provider").items():
        try:
            if name != chosen and provider.is_usable():
                findings.append(TrialResult(name, "ready", source(name)))
        except ElelemError as error:  # the same for every provider that it concerns
            if all(each.detail != str(error) for each in findings):
                findings.append(TrialResult("stored keys", "unusable", str(error)))
    return findings


async def _sandbox(host: Host) -> tuple[list[TrialResult], str]:
    """The findings, and what is wrong if the sandbox does not do all that is promised of it."""
    settings = host.settings

    def open_shell(workspace: Workspace) -> Shell:
        return Shell(
            workspace,
            sandbox=settings.sandbox,
            network=settings.network,
            backend=settings.shell.sandbox,
        )

    try:
        with open_shell(Workspace(host.root)) as shell:
            backend, problem = shell.backend, shell.problem if settings.sandbox else "--no-sandbox"
        if settings.sandbox and backend == "none":
            fault = "There is no sandbox. Install bubblewrap, or commands will need --no-sandbox."
            return [TrialResult("back end", "missing", problem)], fault
        guards = await try_guards(open_shell)
    except WorkspaceError as error:
        return [TrialResult("back end", "unusable", str(error))], "Commands cannot run here."
    expected = dict(_WITHOUT_PAUSING) if backend == "landlock" and not can_pause() else {}
    if settings.network:
        expected |= dict.fromkeys(("using the network", "sending a UDP datagram"), "you granted it")
    findings, leaks = [TrialResult("back end", backend, problem)], []
    for guard in guards:
        if guard.verdict == "allowed" and guard.name in expected:
            guard = TrialResult(guard.name, "allowed", expected[guard.name])
        elif guard.verdict == "allowed":
            leaks.append(guard.name)
        findings.append(guard)
    if not settings.sandbox:
        return findings, "The sandbox is switched off, so commands run with your full rights."
    return findings, f"The sandbox should block {', '.join(leaks)}, and does not." if leaks else ""
