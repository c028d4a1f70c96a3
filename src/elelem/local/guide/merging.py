"""Take from a piece that the model wrote again only what it meant to change."""

import re
import textwrap
from collections.abc import Collection, Iterator, Sequence
from difflib import SequenceMatcher

from elelem.local.guide import source, words
from elelem.local.guide.pieces import FUNCTION, Piece, is_prose, margin
from elelem.proof.change.file_names import is_source

_ALL_THE_LINES = "Write all the lines, also those that stay."
_ELLIPSIS = re.compile(r"\s*(#|//|/\*|<!--) *\.\.\..*")
_SETTING = re.compile(r'\s*("?[\w.-]+"?) ?[=:] ?\S')
_COMMENT = re.compile(r"\s*(#|//) (?!TODO|FIXME)")


class Unsound(Exception):
    """Why a reply is of no use, in words for the model."""


def unfenced(reply: str) -> list[str]:
    opening, *lines = reply.strip().split("\n")
    fence = re.match(r"`*", opening)[0]  # type: ignore[index]
    if not (fence and lines and lines.pop() == fence):
        raise Unsound("That was too long. Write only what is needed.")
    if opening == f"{fence}diff":
        raise Unsound("Write the lines themselves, and no diff.")
    is_open = sum(line.startswith("```") for line in lines) % 2
    if lines and (lines[-1] in ("`", "``") or (lines[-1] == "```" and is_open)):
        lines.pop()  # the model began to close the block with too short a fence
    return lines


def merged(piece: Piece, written: list[str], verbs: Collection[str], request: str) -> list[str]:
    """`verbs` are those of the steps that the piece is to carry out."""
    old = list(piece.lines)
    if any(_ELLIPSIS.fullmatch(line) and line.strip() not in piece.text for line in written):
        raise Unsound(_ALL_THE_LINES)
    if "remove" not in verbs and "add" not in verbs and (patched := _patched(old, written)):
        return patched
    new = _indented_like(old, written)
    if new and old and old[-1].rstrip().endswith(",") and new[-1].rstrip()[-1:] in tuple(")]}"):
        new[-1] = new[-1].rstrip() + ","  # it does not see that other entries follow
    had, has = (source.definitions(textwrap.dedent("\n".join(each))) for each in (old, new))
    shared = {line.strip() for line in old} & {line.strip() for line in new}
    is_all_new = not {*had} & {*has} and not any(re.search(r"\w", line) for line in shared)
    if "add" in verbs and new and (is_all_new or (had and has and not {*had} & {*has})):
        is_stray = has and "=" in new[0] and has[0] not in words.literals(request)
        if is_stray and is_source(piece.path) and has[0].islower() and not had and old[1:]:
            raise Unsound(_ALL_THE_LINES)
        if old[0].lstrip().startswith("class ") and "(self" in "".join(new[:2]):
            new = [margin(old[1 % len(old)]) + line if line else "" for line in new]
        is_apart = (has and new[1:]) or (is_prose(piece.path) and new[0].startswith("#"))
        return [*old, *[""] * bool(is_apart), *new]

    if "remove" not in verbs and has and {*has} < {*had} and (span := _span_of(old, new)):
        part = Piece(piece.path, piece.start + span.start, tuple(old[span.start : span.stop]))
        return [*old[: span.start], *merged(part, new, verbs, request), *old[span.stop :]]
    lines = _real_changes(old, new, verbs, request)
    kept = source.definitions(textwrap.dedent("\n".join(lines)))
    unasked = [name for name in kept if name not in had and name not in request]
    if unasked and "add" not in verbs and (is_all_new or {*old} <= {*lines}):
        raise Unsound(f"Add no {unasked[0]}. Change the lines that are there.")
    lost = [name for name in had if name not in kept]
    if "remove" in verbs:
        lost = lost[1:] if not any(_is_meant(name, request) for name in lost) else lost
    if lost := [name for name in lost if not _is_meant(name, request) or {*verbs} == {"add"}]:
        raise Unsound(f"That loses {', '.join(lost)}. Write all the lines, also those that stay.")
    if "remove" not in verbs and not had and 2 * len(lines) < len(old):
        raise Unsound(_ALL_THE_LINES)
    return lines


def _span_of(old: list[str], new: list[str]) -> range | None:
    """The model may write only the one function that it changes."""
    name = source.definitions(new[0].lstrip()) if FUNCTION.match(new[0]) else []
    starts = [n for n, line in enumerate(old) if name and source.definitions(line.lstrip()) == name]
    if len(starts) != 1 or any(_is_outside(line, new[0]) for line in new[1:]):
        return None
    first = old[start := starts[0]]
    end = next((n for n in range(start + 1, len(old)) if _is_outside(old[n], first)), len(old))
    end = max(n + 1 for n in range(start, end) if old[n].strip())
    return range(start, end) if end - start < len(old) else None


def _is_outside(line: str, opening: str) -> bool:
    is_level = len(margin(line)) <= len(margin(opening))
    return is_level and bool(line.strip()) and line.strip()[0] not in ")]}"


def _patched(old: list[str], written: list[str]) -> list[str] | None:
    """The model may write only the settings that it changes, and without their margins."""
    keys = [_SETTING.match(line) for line in old]
    lines, filled = list(old), [line for line in written if line.strip()]
    for line in filled:
        key = _SETTING.match(line)
        at = [n for n, each in enumerate(keys) if key and each and each[1] == key[1]]
        if len(at) != 1:
            return None
        lines[at[0]] = margin(old[at[0]]) + line.strip()
    return lines if 0 < 2 * len(filled) < len(old) else None


def _real_changes(
    old: list[str], new: list[str], verbs: Collection[str], request: str
) -> list[str]:
    """Blank lines, quotes and lines that were dropped for no reason stay as they were."""
    filled_old, filled_new = ([n for n, row in enumerate(e) if row.strip()] for e in (old, new))
    keys = [_key(old[n]) for n in filled_old], [_key(new[n]) for n in filled_new]
    if keys[0] == keys[1]:  # then the change is one of spelling
        return new if _squeezed(old) != _squeezed(new) else old
    lines = list(old)
    for tag, a, b, c, d in reversed(list(_differences(*keys))):
        if tag == "insert":
            at = filled_old[a - 1] + 1 if a else 0
            after_previous = filled_new[c - 1] + 1 if c else filled_new[c]
            fresh = new[after_previous : filled_new[d - 1] + 1]
            if a < len(filled_old) and fresh[0].strip() == "" and not old[at].strip():
                lines[at:at] = fresh  # the old gap now follows it
            else:
                gap = new[filled_new[d - 1] + 1 : filled_new[d]] if d < len(filled_new) else []
                lines[at:at] = fresh + (gap if old[at:] and old[at].strip() else [])
        elif tag == "replace":
            fresh = new[filled_new[c] : filled_new[d - 1] + 1]
            start, end = filled_old[a], filled_old[b - 1] + 1
            if "remove" not in verbs and not any(map(_COMMENT.match, fresh)):
                while start < end and _is_an_idle_comment(old[start], fresh, request):
                    start += 1
            said = f"{request} {' '.join(fresh)}"
            if any(_is_meant(line, request) for line in old[start:end]):
                while end - start > len(fresh) and _is_a_bystander(old[end - 1], said):
                    end -= 1
                while end - start > len(fresh) and _is_a_bystander(old[start], said):
                    start += 1
            lines[start:end] = fresh
        elif tag == "delete":
            start, end = filled_old[a], filled_old[b - 1] + 1
            has_moved = {*keys[0][a:b]} <= {*keys[1]} and len(keys[1]) >= len(keys[0])
            if not has_moved:
                going = _going(old[start:end], verbs, request)
                start, end = start + going.start, start + going.stop
            if start < end:
                if start and not old[start - 1].strip() and not "".join(old[end : end + 1]).strip():
                    start = filled_old[a - 1] + 1 if a else 0
                del lines[start:end]
    return lines


def _differences(old: list[str], new: list[str]) -> Iterator[tuple[str, int, int, int, int]]:
    """As difflib's, but a setting that is dropped beside a changed one counts as deleted."""
    for tag, a, b, c, d in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        before, after = ([re.split("[=:]", row)[0] for row in e] for e in (old[a:b], new[c:d]))
        starts = (n for n in range(len(before)) if before[n : n + len(after)] == after)
        if tag != "replace" or (at := next(starts, None)) is None:
            yield tag, a, b, c, d
            continue
        parts = [("delete", a, a + at, c, c), (tag, a + at, a + at + d - c, c, d)]
        yield from (p for p in [*parts, ("delete", a + at + d - c, b, d, d)] if p[1] < p[2])


def _going(lines: list[str], verbs: Collection[str], request: str) -> range:
    """Of lines that the model left out, those that the request gives a reason to drop."""
    text, every = "\n".join(lines), range(len(lines))
    meant = [n for n in every if _is_meant(lines[n], request)]
    names = source.definitions(text)
    if {*verbs} == {"add"}:
        return range(0)
    if names and not all("=" in line for line in lines):
        return every if "remove" in verbs and _is_meant(names[0], request) else range(0)
    if all(map(margin, lines)) and not re.match(r"\s*(#|//|\"|- |[\w-]+:\s)", text):
        return every  # statements of a function
    if not meant:
        return every if "remove" in verbs and not names else range(0)
    opens_a_block = re.match(r"\[|##|.*[:{(\[]$", lines[meant[0]].strip())
    return range(meant[0], len(lines) if opens_a_block else meant[-1] + 1)


def _is_a_bystander(line: str, said: str) -> bool:
    """An entry of a list, dropped beside one that was changed."""
    is_entry = re.fullmatch(r"""\s*- .*|\s*".*",?|[\w.*/][^ ]*""", line)
    return bool(is_entry) and not words.terms(line) & words.terms(said)


def _is_an_idle_comment(line: str, fresh: list[str], request: str) -> bool:
    """One that neither the request nor the lines in its place have to do with."""
    is_uncommented = line.strip("#/ \t") in map(str.strip, fresh)
    return bool(_COMMENT.match(line)) and not (is_uncommented or _is_meant(line, request))


def _is_meant(text: str, request: str) -> bool:
    shared = words.terms(text) & words.terms(request) - words.terms("the and from with")
    return any(len(term) > 3 for term in shared) or text.split("=")[0].strip() in request.split()


def _key(line: str) -> str:
    return margin(line) + "".join(line.split()).replace("'", '"')


def _squeezed(lines: Sequence[str]) -> list[str]:
    return [line.rstrip() for line in lines if line.strip()]


def _indented_like(old: Sequence[str], new: Sequence[str]) -> list[str]:
    """The model is shown the piece without its margin, and tends to write spaces for tabs."""
    lines = textwrap.dedent("\n".join(new)).strip("\n").split("\n") if any(new) else []
    if any(line.startswith("\t") for line in old):
        width = min((len(margin(line)) for line in lines if line.startswith(" ")), default=0)
        tabbed = ("\t" * (len(margin(line)) // (width or 1)) + line.lstrip() for line in lines)
        lines = [t if line[:1] == " " else line for line, t in zip(lines, tabbed, strict=True)]
    indent = min((margin(line) for line in old if line.strip()), key=len, default="")
    return [indent + line if line else "" for line in lines]
