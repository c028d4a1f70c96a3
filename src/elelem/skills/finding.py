"""Finds the skills, commands and sub-agents in the user's and the project's folders."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from elelem.base.folders import repository_top
from elelem.host.host import Host
from elelem.host.setup_folders import (
    SetupFolder,
    SetupItem,
    markdown_below,
    may_be_read,
    setup_folders,
)
from elelem.skills.reading import BadDocument, Document, DocumentKind, read
from elelem.workspace.paths import Workspace

MAX_IN_A_FOLDER = 500
_SUBFOLDERS: dict[DocumentKind, str] = {
    "skill": "skills",
    "command": "commands",
    "sub-agent": "agents",
}


class Finder:
    """`skipped` has the files that cannot be used, and `replaced` those that lost to another."""

    def __init__(self, host: Host, workspace: Workspace) -> None:
        self._workspace, root = workspace, workspace.root
        self._folders = setup_folders(root, host.user_dir.parent if host.user_dirs else None)
        self.skipped: list[SetupItem] = []
        self.replaced: list[SetupItem] = []

    def find(self, kind: DocumentKind) -> dict[str, Document]:
        """By name in lower case. A later folder's replaces an earlier one's."""
        found: dict[str, Document] = {}
        for folder in self._folders:
            for each in self._in_folder(folder, kind):
                earlier = found.get(each.name.lower())
                if earlier and earlier.path.resolve() != each.path.resolve():
                    problem = f"is replaced by {each.path}"
                    self.replaced.append(SetupItem(earlier.path, earlier.title, problem))
                found[each.name.lower()] = each
        return found

    def read_again(self, document: Document) -> Document:
        """As the file is now."""
        self._check_place(document.path, is_users=document.is_users)
        return read(document.path, document.kind, document.name, is_users=document.is_users)

    def _in_folder(self, folder: SetupFolder, kind: DocumentKind) -> Iterator[Document]:
        top = folder.path / _SUBFOLDERS[kind]
        if kind == "skill":
            paths = sorted(filter(os.path.isfile, top.glob("*/[Ss][Kk][Ii][Ll][Ll].[Mm][Dd]")))
        else:
            paths = [path for path in markdown_below(top) if path.name.lower() != "readme.md"]
        if paths[MAX_IN_A_FOLDER:]:
            why = f"was skipped: a folder may hold {MAX_IN_A_FOLDER}, so the rest were too"
            self.skipped.append(SetupItem(paths[MAX_IN_A_FOLDER], f"a {kind}", why))
        for path in paths[:MAX_IN_A_FOLDER]:
            name = path.parent.name if kind == "skill" else path.stem
            if kind == "command":
                name = ":".join([*path.parent.relative_to(top).parts, name])
            try:
                self._check_place(path, is_users=folder.is_users)
                yield read(path, kind, name, is_users=folder.is_users)
            except BadDocument as error:
                self.skipped.append(SetupItem(path, f"a {kind}", f"was skipped: {error}"))

    def _check_place(self, path: Path, *, is_users: bool) -> None:
        """A project needs no trust for these files, so a link must not open up other folders."""
        if is_users:
            return
        root = self._workspace.root
        top = repository_top(root) or root
        if Path.home().is_relative_to(top):  # as a repository of dotfiles is
            top = next(up for up in (root, *root.parents) if path.is_relative_to(up))
        users = [(each.path / "skills").resolve() for each in self._folders if each.is_users]
        for place in (path, path.parent):
            real = place.resolve()
            is_inside = real.is_relative_to(top) and may_be_read(self._workspace, place)
            if not (is_inside or any(map(real.is_relative_to, users))):
                raise BadDocument("it leads outside the project, or to a file that may not be read")
