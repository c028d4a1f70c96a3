"""A prepared project, and the scratch copies of it in which everything is run."""

import base64
import csv
import fcntl
import hashlib
import io
import os
import re
import shutil
import signal
import subprocess
import time
import weakref
from pathlib import Path

from msgspec import Struct

MARKERS = {"go.mod": "go", "Cargo.toml": "rust", "package.json": "javascript"}
INSTALLED = (".venv", "node_modules", "target", "*.egg-info")
CHECK_TIMEOUT = 180


class Project(Struct, frozen=True):
    folder: Path
    command: str
    held_out: bool = False
    fixes: int = 9

    @property
    def name(self):
        return self.folder.name

    @property
    def language(self):
        found = (language for file, language in MARKERS.items() if (self.folder / file).exists())
        return next(found, "python")


class Ran(Struct):
    status: int | None  # None when it was stopped at its time limit
    output: str
    errors: str
    seconds: float


def environment(home):
    """The user's programs, with none of the user's settings, keys or network."""
    home.mkdir(parents=True, exist_ok=True)
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "LANG": "C.UTF-8",
        "NO_COLOR": "1",
        "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
        "CARGO_NET_OFFLINE": "true",
        "GOPROXY": "off",
        "GOTOOLCHAIN": "local",
        "npm_config_offline": "true",
        "npm_config_update_notifier": "false",
        "GIT_AUTHOR_NAME": "benchmark",
        "GIT_AUTHOR_EMAIL": "benchmark@example.invalid",
        "GIT_COMMITTER_NAME": "benchmark",
        "GIT_COMMITTER_EMAIL": "benchmark@example.invalid",
    }


class Checkout:
    """A scratch copy of a project. It shares no file with what it was copied from."""

    def __init__(self, project, root, home):
        self.project, self.root, self.env = project, root, environment(home)
        if not root.exists():
            _copy(project.folder, root)
        self._lock = os.open(root / ".git", os.O_RDONLY)
        weakref.finalize(self, os.close, self._lock)

    def _claim(self):
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SystemExit(f"Another run is using {self.root}. Wait for it to end.") from None

    def git(self, *args):
        command = ["git", "-c", "core.quotePath=false", "-c", "core.hooksPath=/dev/null", *args]
        return subprocess.check_output(
            command, cwd=self.root, env=self.env, text=True, errors="replace"
        )

    def files(self):
        return self.git("ls-files").splitlines()

    def read(self, path):
        """A file's text, which is empty if there is no such file."""
        file = self.root / path
        return file.read_bytes().decode(errors="surrogateescape") if file.is_file() else ""

    def write(self, edits):
        """Give each path its text, or delete it for None."""
        for path, text in edits.items():
            file = self.root / path
            if text is None:
                file.unlink()
            else:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(text.encode(errors="surrogateescape"))

    def show(self, commit, *, taking=(), from_commit=None):
        """Make the files those of `commit`, but for the paths taken from another commit."""
        self._claim()
        self.git("read-tree", "-u", "--reset", commit)
        self.git("clean", "-qfdx", *(f"--exclude={name}" for name in INSTALLED))
        if taking:
            self.git("restore", "--source", from_commit, "--staged", "--worktree", "--", *taking)

    def commit(self, parent):
        """Make the files as they are now the HEAD."""
        self.git("add", "--all")
        tree = self.git("write-tree").strip()
        commit = self.git("commit-tree", tree, "-p", parent, "-m", "Baseline").strip()
        self.git("update-ref", "--no-deref", "HEAD", commit)

    def check(self, command):
        return self.run(["sh", "-c", command], CHECK_TIMEOUT)

    def run(self, argv, timeout):
        started = time.monotonic()
        with subprocess.Popen(
            argv,
            cwd=self.root,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            start_new_session=True,
        ) as process:
            try:
                output, errors = process.communicate(timeout=timeout)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                return Ran(None, "", f"stopped after {timeout} s", timeout)
        return Ran(process.returncode, output, errors, time.monotonic() - started)


def _copy(source, root):
    relocated = _relocated(source / ".venv", os.fsencode(source), os.fsencode(root))

    # Each file is written once, in its turn. One rewritten afterwards would look patched.
    def copy_file(old, new):
        if Path(old) not in relocated:
            shutil.copy2(old, new)
        elif (content := relocated[Path(old)]) is not None:
            Path(new).write_bytes(content)
            shutil.copystat(old, new)

    unfinished = root.with_name(root.name + ".unfinished")
    shutil.rmtree(unfinished, ignore_errors=True)
    shutil.copytree(source, unfinished, symlinks=True, copy_function=copy_file)
    (unfinished / ".git/info").mkdir(exist_ok=True)
    with (unfinished / ".git/info/exclude").open("a") as excluded:
        excluded.write("".join(f"\n{name}" for name in (*INSTALLED, "__pycache__")) + "\n")
    unfinished.rename(root)


def _relocated(venv, old, new):
    """The files that would differ had `venv` been installed under `new`; None for stale ones."""
    old_folder, contents = re.compile(re.escape(old) + rb"(?![\w.-])"), {}
    for record in venv.glob("lib/*/site-packages/*.dist-info/RECORD"):
        rows = list(csv.reader(record.read_text().splitlines()))
        for row in rows:
            file = Path(os.path.normpath(record.parent.parent / row[0]))
            if file.suffix == ".pyc" or not file.is_file():
                continue
            content, count = old_folder.subn(lambda _: new, file.read_bytes())
            if count:
                contents[file] = content
                contents |= dict.fromkeys(file.parent.glob(f"__pycache__/{file.stem}.*.pyc"))
                digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest())
                row[1:] = f"sha256={digest.rstrip(b'=').decode()}", str(len(content))
        csv.writer(text := io.StringIO()).writerows(rows)
        contents[record] = text.getvalue().encode()
    return contents
