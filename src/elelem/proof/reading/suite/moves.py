"""Old tests, following what the product moved from one of its modules to another."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from elelem.proof.reading.suite.definitions import module_parts
from elelem.proof.reading.suite.imports import Imported, ImportStatement, import_statements, written
from elelem.proof.reading.suite.tokens import Replacement, tokens_of, with_replacements
from elelem.proof.reading.syntax import language_of


class Moved(NamedTuple):
    names: dict[str, tuple[str, str]]  # for each, the file that it left and the one that has it
    files: dict[str, str]  # for each deleted file, the one that took over its names


def following_moves(path: str, old: bytes, new: bytes, moved: Moved) -> bytes:
    """Only what the new tests do as well is done: they say how the new place is spelled."""
    now = {name.alias: name for s in import_statements(path, new) for name in s.names}
    new_owners: dict[str, dict[str, None]] = {}
    for name, owner, _ in _qualified(path, new, moved):
        new_owners.setdefault(name, {})[owner] = None
    replacements, repointed = [], set()
    for name, owner, (start, end) in _qualified(path, old, moved):
        owners = new_owners.get(name, {})
        there = next((o for o in owners if _leads_to(_through(o, now), moved.names[name][1])), None)
        if there and owner not in owners and _leads_to(_module(owner), moved.names[name][0]):
            replacements.append(Replacement(start, end, there))
            repointed.add((owner, there))
    statements = import_statements(path, old)
    aliases = {name.alias for statement in statements for name in statement.names}
    tokens = tokens_of(path, with_replacements(old, replacements))
    still_used = {token.text for token in tokens if token.is_name and not token.in_string}
    for statement in statements:
        names = []
        for was in statement.names:
            other = now.get(was.alias)
            names.append(other if other and _was_moved(was, other, moved) else was)
            for there in sorted(there for owner, there in repointed if _starts(owner, was.alias)):
                needed = [i for i in now.values() if _starts(there, i.alias)]
                names += [imported for imported in needed if imported.alias not in aliases]
                aliases.update(imported.alias for imported in needed)
                is_unused = language_of(path) == "go" and was.alias not in still_used
                is_deleted = any(_leads_to(was, left) for left in moved.files)
                if other is None and was in names and (is_unused or is_deleted):
                    names.remove(was)
        if names and names != statement.names:
            replacements.append(_rewritten(path, statement, names))
    return with_replacements(old, replacements)


def _qualified(
    path: str, content: bytes, moved: Moved
) -> Iterator[tuple[str, str, tuple[int, int]]]:
    """Each `a.b.name` outside the imports: the name, `a.b`, and where `a.b` stands."""
    imports = {n for s in import_statements(path, content) for n in range(*s.node.byte_range)}
    tokens = tokens_of(path, content)
    for index, token in enumerate(tokens):
        if not token.is_name or token.text not in moved.names or token.start in imports:
            continue
        first = index
        while first > max(1, index - 20) and tokens[first - 1].text in (".", "::"):
            if not tokens[first - 2].is_name:
                break
            first -= 2
        if first < index:
            owner = "".join(part.text for part in tokens[first : index - 1])
            yield token.text, owner, (tokens[first].start, tokens[index - 2].end)


def _module(spelled: str) -> Imported:
    return Imported(spelled, "", "")


def _through(owner: str, imports: Mapping[str, Imported]) -> Imported:
    return imports.get(owner) or _module(owner)


def _starts(owner: str, alias: str) -> bool:
    return owner == alias or owner.startswith((f"{alias}.", f"{alias}::"))


def _leads_to(imported: Imported, path: str, by_name: bool = True) -> bool:
    """Whether the import names that file, or a package around it."""
    home = [part for part in module_parts(path) if part not in ("src", "lib", "..")]
    parts = [part for part in imported.parts if part not in ("src", "lib")]
    parts += [imported.name] if by_name and imported.name not in ("", "default") else []
    if language_of(path) == "rust" and parts and parts[0] not in home:
        parts = parts[1:]  # the crate's name
    if language_of(path) == "go":
        return parts[len(parts) - len(home) :] == home
    return any(home[start : start + len(parts)] == parts for start in range(len(home) + 1))


def _was_moved(was: Imported, now: Imported, moved: Moved) -> bool:
    if was == now:
        return False
    if was.name in moved.names and was.name == now.name:
        left, home = moved.names[was.name]
        return _leads_to(was, left, by_name=False) and _leads_to(now, home, by_name=False)
    return any(_leads_to(was, left) and _leads_to(now, home) for left, home in moved.files.items())


def _rewritten(path: str, statement: ImportStatement, names: list[Imported]) -> Replacement:
    node = statement.node
    old = node.text or b""
    is_lone = node.parent is not None and node.parent.type == "import_declaration"
    text = ("; import " if is_lone else "; ").join(written(path, name, node) for name in names)
    lines = ("\r\n" if b"\r\n" in old else "\n") * old.count(b"\n")
    return Replacement(*node.byte_range, text + (";" if old.endswith(b";") else "") + lines)
