"""What several spans come to, path by path, leaving out what others saved in between."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from elelem.workspace.undo.contents import SHOWN_BYTES, Contents
from elelem.workspace.undo.looking import are_alike
from elelem.workspace.undo.records import Span
from elelem.workspace.undo.repositories.records import RepositoryChange
from elelem.workspace.undo.versions import Step, Version


class NetChange(Struct):
    """`overtaken` are steps that cannot be taken back without losing what another saved on top."""

    steps: list[Step]
    repositories: list[RepositoryChange]
    doubtful: set[bytes]
    overtaken: list[Step]
    packages: set[bytes] = set()


def net_change(spans: Iterable[Span], contents: Contents | None = None) -> NetChange:
    """With `contents`, a file that others edited between two spans starts from their edits."""
    net = NetChange([], [], set(), [])
    runs: dict[bytes, list[Step]] = {}  # each path's unbroken runs of steps
    moved: dict[bytes, set[bytes]] = {}  # where old content is, and the paths that it came from
    for span in spans:
        _follow_moves(runs, moved, span.steps)
        for step in span.steps:
            if step.old and step.old.at:
                moved.setdefault(step.old.at, set()).add(step.path)
            run = runs.setdefault(step.path, [])
            if run and (step.continues or are_alike(run[-1].new, step.old)):
                run[-1] = replace(run[-1], new=step.new, minor=run[-1].minor and step.minor)
            else:
                run.append(step)
        net.repositories += span.repositories
        net.doubtful.update(span.doubtful)
        net.packages.update(span.packages)
    for path in sorted(runs, key=lambda path: path.split(b"/")):
        real = [step for step in runs[path] if not _is_no_change(step)]
        if not real:
            continue
        *earlier, last = real
        for step in reversed(earlier):
            if contents is None:
                last = replace(last, old=step.old) if step.old and last.old else last
            elif merged := _without(step, last.old, contents):
                last = replace(last, old=merged)
            elif not step.minor or step.old:
                net.overtaken.append(step)
        if not _is_no_change(last):
            net.steps.append(last)
    return net


def _follow_moves(
    runs: dict[bytes, list[Step]], moved: dict[bytes, set[bytes]], later: list[Step]
) -> None:
    """Content that was only moved is wherever the `later` steps put it, or kept it."""
    fates = {step.path: step.old for step in reversed(later) if step.old and step.old.is_file}
    for path in {origin for place in fates for origin in moved.pop(place, ())}:
        for index, step in enumerate(run := runs[path]):
            if step.old and (fate := fates.get(step.old.at)):
                old = replace(fate, mode=step.old.mode, owner=step.old.owner)
                run[index] = replace(step, old=old)
                if old.at:
                    moved.setdefault(old.at, set()).add(path)


def _is_no_change(step: Step) -> bool:
    """Without digests, a file that has moved away may only resemble the one in its place."""
    old, new = step.old, step.new
    is_sure = not old or old.at in (b"", step.path) or (old.digest and new and new.digest)
    return are_alike(old, new) and bool(is_sure)


def _without(step: Step, theirs: Version | None, contents: Contents) -> Version | None:
    """`theirs`, which was saved on top of `step`, with that step's lines taken back."""
    from elelem.workspace.three_way import merged_text

    if not (theirs and step.new and step.old):
        return None
    sides = theirs, step.new, step.old
    if not all(side.size <= SHOWN_BYTES and contents.holds(side) for side in sides):
        return None
    ours, base, wanted = map(contents.read, sides)
    text = merged_text(ours, base, wanted)
    return None if text is None else contents.keep_bytes(text, theirs)
