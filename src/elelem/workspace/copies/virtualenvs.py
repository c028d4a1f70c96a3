"""Thin virtual environments: one of a copy's own, which imports from another's packages.

The packages are on the thin one's `sys.path` and not in its folder. So installers take them for
somebody else's: they add and upgrade in the thin one, and never remove or overwrite there.
"""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from elelem.workspace.copies.description import CopyDescription
from elelem.workspace.trees.scan import is_virtualenv

_MAX_SCRIPT_BYTES = 1 << 16
_OWN = ("bin", "lib", "lib64", "pyvenv.cfg", ".gitignore", ".lock")


def in_use(env: Mapping[str, str]) -> list[Path]:
    """The real paths of those that are activated, or have their programs on PATH."""
    named = [env.get(name, "") for name in ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT")]
    named += [os.path.dirname(entry.rstrip("/")) for entry in os.get_exec_path(env)]
    found = (Path(os.path.realpath(folder)) for folder in named if os.path.isabs(folder))
    return list(filter(is_virtualenv, dict.fromkeys(found)))


def make_thin(source: Path, target: Path, copy: CopyDescription) -> None:
    """Links in `source` are never read through: a command may have aimed them at a secret."""
    if not target.exists():  # else it holds source as well, which is there already
        target.mkdir(parents=True)
        (target / ".gitignore").write_text("*\n")
        for entry in source.iterdir():
            if entry.name not in _OWN:
                (target / entry.name).symlink_to(entry)
    if not os.path.lexists(target / "pyvenv.cfg"):
        shutil.copy(source / "pyvenv.cfg", target / "pyvenv.cfg", follow_symlinks=False)
    for packages in source.glob("lib/*/site-packages"):
        own = target / packages.relative_to(source)
        own.mkdir(parents=True)
        # The hook is named here too, so that it outlives `python -I` and a lost PYTHONPATH.
        line = f"site.addsitedir({str(packages)!a}); sys.path.insert(0, {copy.python_hooks[0]!a})"
        (own / "elelem-shared.pth").write_text(f"import site, sys; {line}\n")
    if (source / "lib64").is_symlink() and not (target / "lib64").is_symlink():
        (target / "lib64").symlink_to("lib")
    if (source / "bin").is_symlink():
        return
    (target / "bin").mkdir()
    for program in (source / "bin").iterdir():
        _add_program(program, target / "bin" / program.name, copy)


def _add_program(source: Path, target: Path, copy: CopyDescription) -> None:
    if source.is_symlink():
        link = os.readlink(source)
        beside = os.path.dirname(link) in ("", str(source.parent))
        target.symlink_to(os.path.basename(link) if beside else copy.twin(os.path.realpath(source)))
    elif source.name.startswith(("python", "pypy")) and source.is_file() and not _is_script(source):
        shutil.copy(source, target)  # Python finds its environment from where it lies
    elif _is_script(source):
        text = os.fsdecode(source.read_bytes())
        text = text.replace(str(source.parent.parent), str(target.parent.parent))
        target.write_bytes(os.fsencode(_with_sound_shebang(text, target.parent)))
        shutil.copymode(source, target)
    else:
        target.symlink_to(source)


def _is_script(path: Path) -> bool:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    if not (path.name.lower().startswith("activate") or os.access(path, os.X_OK)):
        return False
    with path.open("rb") as file:
        start = file.read(_MAX_SCRIPT_BYTES)
    return b"\0" not in start


def _with_sound_shebang(script: str, folder: Path) -> str:
    """The environment may have been made under another spelling of its path."""
    first, newline, rest = script.partition("\n")
    program, _, options = first.partition("/bin/python")
    is_ours = first.startswith(f"#!{folder}/python")
    if not (is_ours or (first.startswith("#!/") and is_virtualenv(program[2:]))):
        return script
    _, _, options = options.partition(" ")
    line = f"#!{folder}/python {options}".rstrip()
    if " " not in str(folder) and len(os.fsencode(line)) < 256:  # the kernel's limits
        return line + newline + rest
    return f"#!/bin/sh\n'''exec' \"{folder}/python\" {options} \"$0\" \"$@\"\n' '''\n{rest}"
