"""The elelem that is walked: a program that takes orders, and answers, in lines of JSON.

Each Session runs in a forked child, so that starting again after a kill costs no imports.
"""

import asyncio
import importlib
import json
import os
import pkgutil
import re
import signal
import sys
import traceback

import elelem.workspace
from elelem.host.host import Host
from elelem.host.session import Session
from elelem.testing import ScriptedDriver, call
from elelem.workspace.snapshots import Conflict

CHANGES = {"os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.link", "os.symlink", "os.chmod"}
# These are also used once an undo is over, when a kill would only keep its report from being heard.
AFTERWARDS = re.compile(r"/dev/null|\d+|.*/undoing")


def say(**message):
    os.write(1, json.dumps(message).encode() + b"\n")


def hear():
    if not (line := sys.stdin.readline()):
        os._exit(0)
    return json.loads(line)


class Fuse:
    """Sends this process SIGKILL just before the `left`-th change that it makes to any file."""

    left = 0

    def __call__(self, event, arguments):
        is_change = event in CHANGES or (event == "open" and arguments[2] & os.O_ACCMODE)
        if self.left and is_change and not AFTERWARDS.fullmatch(str(arguments[0])):
            self.left -= 1
            if not self.left:
                os.kill(os.getpid(), signal.SIGKILL)


def serve(start):
    os.environ.clear()
    os.environ.update(start["env"])
    os.chdir(start["root"])
    exec(start["sabotage"], {})
    sys.addaudithook(fuse := Fuse())
    session = Session(Host(start["root"], yes=True, sandbox=start["sandbox"]))
    changes = session.host.changes

    def reply(request):
        fuse.left = 0
        say(thinking=request.messages[-1].text)
        order = hear()
        fuse.left = order.get("fuse", 0)
        return call(order["tool"], **order["arguments"]) if "tool" in order else "Done."

    def labels(turns):
        named = {turn.id: turn.label for turn in changes.history.turns()}
        return [named[turn] for turn in turns]

    def report(files, notes):
        return {"files": [(file.path, file.kind) for file in files], "notes": notes}

    say(pid=os.getpid())
    while (order := hear())["do"] != "close":
        fuse.left = order.get("fuse", 0)
        try:
            if order["do"] == "turn":
                session.switch()
                session.provider = ScriptedDriver(*[reply] * 50)
                result = asyncio.run(session.aturn(order["label"]))
                answer = report(result.changes, result.notes)
            elif order["do"] == "list":
                answer = {"undo": labels(changes.turns()), "redo": labels(changes.undone())}
            else:
                done = getattr(changes, order["do"])(force=order["force"])
                answer = report(done.files, done.notes) | {"label": done.label}
        except Conflict as refusal:
            answer = {"refused": refusal.paths}
        fuse.left = 0
        say(**answer)
    session.close()


def main():
    for module in pkgutil.walk_packages(elelem.workspace.__path__, "elelem.workspace."):
        if module.name.startswith(("elelem.workspace.undo", "elelem.workspace.writing")):
            importlib.import_module(module.name)
    while start := hear():
        if not (child := os.fork()):
            try:
                serve(start)
            except BaseException:
                say(crashed=traceback.format_exc())
            os._exit(0)
        say(ended=os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


if __name__ == "__main__":
    main()
