"""A task: its right files, its bug, and the project that a user would have.

A `seeded` task puts `text` in place of some `columns` of a `line` of a release. A `real` task puts
back a `function` as the `old` release had it. A `function` task carries its own `files`, its bug as
`right` and `wrong` text, and `withheld` assertions. Seeded bugs and functions are model-written.
"""

import ast
import json
import shutil
import subprocess
import sysconfig
import venv
from collections import defaultdict
from pathlib import Path

from benchmarks.repairing.releases import release
from benchmarks.repairing.withholding import first_line, visible

KINDS = ("seeded", "function", "real")
BY_PRODUCTS = (".venv", "__pycache__", ".pytest_cache")
DATA = Path(__file__).parent


def load(held_out=False):
    """The tasks of one part, so ordered that any prefix has its share of each kind and package."""
    part = DATA / ("held-out" if held_out else "development")
    checks = json.loads((DATA / "checks.json").read_bytes())
    kinds = []
    for kind in KINDS:
        packages = defaultdict(list)
        for task in json.loads((part / f"{kind}.json").read_bytes()):
            package = task.get("package")
            packages[package].append({"kind": kind, "check": checks.get(package)} | task)
        kinds.append(_interleaved(packages.values()))
    return _interleaved(kinds)


def _interleaved(groups):
    spread = [(at / len(group), each) for group in groups for at, each in enumerate(group)]
    return [each for _, each in sorted(spread, key=lambda pair: pair[0])]


def right_files(task):
    if task["kind"] == "function":
        return {path: text.encode() for path, text in task["files"].items()}
    return release(task["package"], task["version"])


def visible_files(task):
    """The right code, with the tests that the agent may see."""
    return right_files(task) if task["kind"] == "function" else visible(right_files(task), task)


def broken_file(task):
    right = right_files(task)[task["file"]].decode()
    if task["kind"] == "function":
        before, after = right.split(task["right"])
        return (before + task["wrong"] + after).encode()
    lines = right.split("\n")
    if task["kind"] == "real":
        old = release(task["package"], task["old"])[task["file"]].decode()
        lines[_span(right, task["function"])] = old.split("\n")[_span(old, task["function"])]
    else:
        at, (start, end) = task["line"] - 1, task["columns"]
        line = lines[at][:start] + task["text"] + lines[at][end:]
        lines[at : at + 1] = [line] if line.strip() else []
    return "\n".join(lines).encode()


def _span(source, qualified_name):
    node = ast.parse(source)
    for name in qualified_name.split("."):
        node = [each for each in node.body if getattr(each, "name", None) == name][-1]
    return slice(first_line(node) - 1, node.end_lineno)


def write(folder, files):
    for path, data in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)


def lay_out(task, project, tools=None):
    """Make a repository of one commit, with a .venv that has the project and the `tools` folder."""
    write(project, visible_files(task) | {task["file"]: broken_file(task)})
    environment = project / ".venv"
    venv.create(environment, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": str(environment)}))
    source = project / "src" if (project / "src").is_dir() else project
    (site / "project.pth").write_text(f"{source}\n")
    if tools:
        shutil.copytree(tools, site, dirs_exist_ok=True)
        script = environment / "bin" / "pytest"
        body = "import sys\nfrom pytest import console_main\nsys.exit(console_main())\n"
        script.write_text(f"#!{environment}/bin/python\n{body}")
        script.chmod(0o755)
    git = ["git", "-C", project, "-c", "user.name=A User", "-c", "user.email=user@example.invalid"]
    subprocess.run([*git, "init", "-q", "-b", "main"], check=True)
    write(project, {".git/info/exclude": "\n".join(BY_PRODUCTS).encode() + b"\n"})
    subprocess.run([*git, "add", "-A"], check=True)
    subprocess.run([*git, "commit", "-q", "--no-gpg-sign", "-m", "Start"], check=True)
