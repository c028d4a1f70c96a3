"""The context blocks CODE_HELP and CODE_SETTINGS."""

import os

from elelem.host.session import Session

HELP = """\
Files: read(path, offset, limit), write(path, content), edit(path, old, new, all), list(path), \
search(pattern, path, glob), cd(path). They keep to the workspace.
Commands: shell(command, timeout, background, unconfined), git(args). They run in a sandbox, \
and reach only allowed hosts. Reach background commands with `jobs`, `output %N`, `wait %N` and \
`kill %N`.
Nothing changes until the user agrees: chat asks; `elelem ask` exits 3, and `elelem approve` or \
`elelem deny` goes on from there.
Flags: --yes approves changes and sandboxed commands, --plan refuses changes, --allow-host HOST, \
--network and --add-dir DIR grant more, --check COMMAND must pass before the work is done.
`elelem diff` shows the last turn's changes, `elelem undo` takes them back, and `elelem doctor` \
says which guards hold here.
`elelem code TASK` hands a task to a coding agent; `elelem agents` lists them.
Rules go in .agents/elelem.toml under [permissions], as in allow = ["edit", "shell(pytest *)"]."""
_CHANGES = {
    "ask": "need approval",
    "edits": "edits are approved; commands that change something need approval",
    "yes": "approved",
    "plan": "refused",
}


def settings(session: Session) -> str:
    chosen, workspace = session.settings, session.workspace
    has_agents = "CODE_AGENTS_OVERVIEW" in list(session.context)
    rows = {
        "mode": os.environ.get("CODE_MODE", "").strip().lower() or "auto",
        "agents": session.context.render("CODE_AGENTS_OVERVIEW") if has_agents else "native",
        "allowed directory": workspace.root,
        "current directory": workspace.cwd,
        "added directories": ", ".join(map(str, workspace.extra_dirs)),
        "changes": _CHANGES[session.mode],
        "sandbox": session.shell.backend,
        "network": "granted" if chosen.network else "not granted",
        "allowed hosts": ", ".join(chosen.allow_hosts),
        "command timeout": f"{chosen.shell.timeout:g} s",
        "added forbidden commands": ", ".join(chosen.shell.forbidden),
        "allow": ", ".join(chosen.permissions.allow),
        "ask": ", ".join(chosen.permissions.ask),
        "deny": ", ".join(chosen.permissions.deny),
    }
    return "\n".join(f"{name}: {value}" for name, value in rows.items() if value)
