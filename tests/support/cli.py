"""Run the real `elelem` as a user with a fresh home folder and an empty project."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ELELEM = str(Path(sys.executable).with_name("elelem"))
NO_KEYRING = {"PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring"}
# Tests see these programs and no others, so they never find a coding client on the machine.
PROGRAMS = """
    awk basename bash bwrap cat chmod cp cut date dd dirname echo env false find git grep head id
    kill ln ls mkdir mv printf pwd rg rm rmdir sed seq setsid sh sleep sort stat tail tee test
    touch tr true truncate uname wc xargs yes
"""


def link_programs(folder):
    folder.mkdir()
    for name in PROGRAMS.split():
        if found := shutil.which(name, path=os.defpath):
            (folder / name).symlink_to(found)
    (folder / "python3").symlink_to(os.path.realpath(sys.executable))
    return folder


class User:
    def __init__(self, folder, programs):
        self.home, self.project = folder / "home", folder / "project"
        self.program = ELELEM
        self.home.mkdir()
        self.project.mkdir()
        self.env = {"HOME": str(self.home), "PATH": str(programs), "LANG": "C.UTF-8"} | NO_KEYRING

    def use(self, server):
        """Make a mock server the model."""
        self.env |= {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": "sk-test-key-0123"}
        self.env.setdefault("OPENAI_MODEL", "gpt-5.2")  # priced, and asked by chat completions

    def write(self, path, text):
        """Write a file in the project, or under the home folder if the path starts with ~/."""
        file = self.home / path[2:] if path.startswith("~/") else self.project / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text.encode() if isinstance(text, str) else text)
        return file

    def start(self, *args, env=None, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options = {"cwd": self.project, "text": True} | pipes | options
        return subprocess.Popen([self.program, *args], env=self.env | (env or {}), **options)

    def run(self, *args, input="", env=None, **options):
        options = {"cwd": self.project, "text": True, "capture_output": True} | options
        return subprocess.run(
            [self.program, *args], input=input, env=self.env | (env or {}), **options
        )


def run_script(user, script):
    """Run shell commands in the user's project, with `elelem` on the PATH."""
    env = user.env | {"PATH": f"{user.env['PATH']}:{Path(ELELEM).parent}"}
    options = {"cwd": user.project, "stdin": subprocess.DEVNULL, "capture_output": True}
    return subprocess.run(["sh", "-c", script], env=env, text=True, **options)
