"""Finds programs that are to run outside the sandbox."""

import contextlib
import os


def find(name: str, *folders: os.PathLike[str] | str | bytes) -> str | None:
    """`name` on PATH, leaving out the project, where a command could have planted one.

    The project is `folders`, those that elelem was started in or for, and their repositories:
    an activated `.venv/bin` is first on PATH, and may lie above any of them.
    """
    project = set()
    for folder in (*folders, os.curdir, os.environ.get("CODER_ALLOWED_DIRECTORY", "")):
        with contextlib.suppress(FileNotFoundError):  # the current folder may have been deleted
            project.add(os.path.realpath(os.fsdecode(folder)))
    for path in list(project):
        while (path := os.path.dirname(path)) != "/":
            if os.path.exists(f"{path}/.git"):
                project.add(path)
    writable = tuple(f"{path}/" for path in project)
    for entry in filter(os.path.isabs, os.get_exec_path()):
        program = os.path.join(entry, name)
        if os.path.isfile(program) and os.access(program, os.X_OK):
            names = (program, f"{os.path.realpath(entry)}/", os.path.realpath(program))
            if not any(each.startswith(writable) for each in names):
                return program
    return None
