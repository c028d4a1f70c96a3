"""What capture.py and the tests both need: a model's replies, and a folder as plain data."""

import json
import os
import stat
import subprocess
from pathlib import Path

# The home folder and the project are in here while a release writes its stores.
NEUTRAL_FOLDER = Path("/tmp/elelem-stores")


def calls(*pairs, **options):
    listed = [{"name": name, "arguments": arguments} for name, arguments in pairs]
    return {"tool_calls": listed, **options}


def succeed(user, *arguments, status=0, **options):
    done = user.run(*arguments, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def as_json(user, *arguments):
    return json.loads(succeed(user, *arguments))


def stopped_run(python, user, action, server, saved=""):
    command = [python, "-P", Path(__file__).with_name("stopped_run.py"), action, server.url]
    done = subprocess.run(command, env=user.env, input=saved, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


AFTER_THE_STOP = (
    {"text": "Gone.", "usage": [50, 5]},
    {"text": '{"deleted": ["old", "wip"]}', "usage": [60, 6]},
)


def contents(folder):
    """Each path's mode, with a file's bytes or a link's target."""
    found = {}
    for path in sorted(folder.rglob("*")):
        mode = stat.filemode(path.lstat().st_mode)
        if path.is_symlink():
            described = f"link to {os.readlink(path)}"
        else:
            described = f"{mode} {path.read_bytes()!r}" if path.is_file() else mode
        found[str(path.relative_to(folder))] = described
    return found
