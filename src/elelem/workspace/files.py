"""Read, list and change the workspace's files."""

import codecs
import contextlib
import errno
import hashlib
import heapq
import io
import os
import re
import stat
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from pathlib import Path

import msgspec

from elelem.workspace import disk, encodings, pages
from elelem.workspace.change import Change
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.paths import Workspace

MAX_FILE_BYTES = 16 * 2**20  # larger files can be read in pages, but not changed
MAX_IMAGE_BYTES = 3_750_000  # 5 MB in base64, the least that a provider accepts
MAX_ENTRIES = 1_000
_SNIFFED_BYTES = 8_192
_IMAGE = rb"(?s)\x89(?P<png>PNG)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|RIFF.{4}(?P<webp>WEBP)"

Writing = Callable[[Change], contextlib.AbstractContextManager[None]]  # entered around each write


class Picture(msgspec.Struct, frozen=True):
    data: bytes
    media_type: str


class Files:
    """`seen` maps each real path to a digest of what the agent last saw there.

    Its owner may save it, so that a stale write is refused in a later process too.
    """

    def __init__(
        self,
        workspace: Workspace,
        seen: MutableMapping[str, str] | None = None,
        writing: Writing | None = None,
    ) -> None:
        self.workspace, self._writing = workspace, writing
        self.seen = {} if seen is None else seen

    def read(
        self, path: str, offset: int = 1, limit: int = pages.MAX_LINES, *, room: int | None = None
    ) -> str | Picture:
        if offset < 0 or limit < 1:
            raise WorkspaceError("offset is a line number, from 1, and limit is 1 or more lines.")
        real = self.workspace.for_reading(path)
        with self._explained(real, "read"), disk.open_file(real) as (file, size):
            whole = size <= MAX_FILE_BYTES
            content = os.pread(file, size if whole else _SNIFFED_BYTES, 0)
            if whole and not self.workspace.is_kept_output(real):  # its marks are elelem's
                self.seen[str(real)] = _digest(content)
            if b"\0" in content[:_SNIFFED_BYTES]:
                return self._picture(real, content, size)
            if whole:
                total = content.count(b"\n") + (not content.endswith(b"\n") and bool(content))
                return pages.page(io.BytesIO(content), offset or 1, limit, total, room)
            with open(file, "rb", closefd=False) as stream:
                return pages.page(stream, offset or 1, limit, None, room)

    def list(self, path: str = ".") -> str:
        real = self.workspace.for_reading(path)
        with (
            self._explained(real, "list"),
            disk.open_folder(real) as folder,
            os.scandir(folder) as entries,
        ):
            visible = (entry for entry in entries if not entry.name.startswith("."))
            first = heapq.nsmallest(MAX_ENTRIES + 1, visible, key=lambda entry: entry.name)
            rows = [pages.one_line(entry.name) + "/" * _is_folder(entry) for entry in first]
        if len(rows) > MAX_ENTRIES:
            rows[-1] = f"[Only the first {MAX_ENTRIES} are shown. Use search with a glob.]"
        return "\n".join(rows) or "(empty directory)"

    def change_directory(self, path: str) -> Path:
        real = self.workspace.for_reading(path)
        if not any(map(real.is_relative_to, (self.workspace.root, *self.workspace.extra_dirs))):
            raise WorkspaceError(f"{real} is outside the workspace. Read its files by full path.")
        with self._explained(real, "enter"), disk.open_folder(real):
            self.workspace.cwd = real
        return real

    def plan_write(self, path: str, content: str) -> Change:
        real = self.workspace.for_writing(path)
        name = self.workspace.display(real)
        is_there = os.path.lexists(real) and not path.endswith("/")
        before = self.content(path, real) if is_there else None
        after = self.replacement(path, before, content)
        self.require_as_seen(real, before)
        same = " It had this very content already." if before == after else ""
        return Change(real, name, before, after, f"Wrote {len(after)} bytes to {name}.{same}")

    def replacement(self, path: str, before: bytes | None, content: str) -> bytes:
        """A file that exists keeps its byte order mark and CRLF line ends, which `read` hides."""
        after = encoded(content)
        if path.endswith("/"):
            raise WorkspaceError(f"{path} names a directory. Write a file in it to create it.")
        if not before:
            return after
        name = self.workspace.display(self.workspace.resolve(path))
        if "\ufffd" in content and before.decode(errors="ignore").encode() != before:
            raise WorkspaceError(
                f"{name} has bytes that are not UTF-8, and writing \ufffd would lose them. "
                "Use edit on the parts to change."
            )
        encodings.refuse_mixing(name, before, after, content)
        if b"\r" not in after and 0 < before.count(b"\r\n") == before.count(b"\n"):
            after = after.replace(b"\n", b"\r\n")
        if before.startswith(codecs.BOM_UTF8):
            after = codecs.BOM_UTF8 + after.removeprefix(codecs.BOM_UTF8)
        return after

    def require_as_seen(self, real: Path, content: bytes | None) -> None:
        """A file never read is pinned as it is now, so that what the user approves happens."""
        current = _digest(content)
        if str(real) not in self.seen:
            self.seen[str(real)] = current
        elif self.seen[str(real)] != current and content is not None:
            raise _stale(self.workspace.display(real))

    def plan_edits(self, path: str, edits: Sequence[tuple[str, str, bool]]) -> Change:
        """Each is an old text, its new one, and whether everywhere. It sees the earlier ones."""
        from elelem.workspace import edit

        real = self.workspace.for_writing(path)
        name, before = self.workspace.display(real), self.content(path, real)
        require_text(name, before)
        body = before.removeprefix(codecs.BOM_UTF8)
        text, places = body.decode(errors="surrogateescape"), []
        for number, (old, new, everywhere) in enumerate(edits, 1):
            encoded(old + new)
            if everywhere and old and text.count(old) * (len(new) - len(old)) > MAX_FILE_BYTES:
                raise _too_large("The result")
            try:
                text, count, line = edit.replace(text, old, new, everywhere=everywhere)
            except WorkspaceError as error:
                which = f", edit {number} of {len(edits)}" if len(edits) > 1 else ""
                raise WorkspaceError(f"{name}{which}: {error}") from None
            if number < len(edits) and len(text) > 2 * MAX_FILE_BYTES:
                raise _too_large("The result")
            places.append(
                f"at line {line}" if count == 1 else f"in {count} places, from line {line}"
            )
        after = before[: len(before) - len(body)] + text.encode(errors="surrogateescape")
        encodings.refuse_mixing(name, before, after, "".join(new for _, new, _ in edits))
        return Change(real, name, before, after, f"Edited {name} {'; '.join(places)}.")

    def apply(self, change: Change) -> None:
        """Make a change that was planned earlier, unless the file has changed since."""
        self.change(change.path, lambda: change)

    def change(self, real: Path, plan: Callable[[], Change]) -> Change:
        """Plan a change and make it, while other threads and elelems wait for the file.

        If another program saves the file meanwhile, the change is planned again.
        """
        from elelem.workspace.writing import whole

        for _ in range(whole.TRIES):
            with (
                self._explained(real, "write"),
                contextlib.suppress(whole.ChangedMeanwhile, FileExistsError),
                whole.held(real) if os.path.isfile(real) else contextlib.nullcontext() as file,
            ):
                change = plan()
                if change.path != real:  # a link on the way has moved
                    break
                if change.before is not None and not file:
                    continue
                with self._writing(change) if self._writing else contextlib.nullcontext():
                    if change.before is None:
                        _create(change)
                    elif file and change.after is None:
                        file.remove(change.before)
                    elif file and change.after is not None:
                        file.replace(change.before, change.after)
                        file.flush_soon()
                        _give_mode(change)
                self._remember(change)
                return change
        raise _stale(self.workspace.display(real))

    def _remember(self, change: Change) -> None:
        # An edit does not show the agent what someone else changed in the rest of the file.
        key, known = str(change.path), _digest(change.before)
        if change.before is None or self.seen.get(key, known) == known:
            self.seen[key] = _digest(change.after)

    def content(self, path: str, real: Path) -> bytes:
        self.workspace.for_reading(path)  # a diff or a failed match would show what is there
        with self._explained(real, "change"), disk.open_file(real) as (file, size):
            if size > MAX_FILE_BYTES:
                raise _too_large(self.workspace.display(real))
            return os.pread(file, size, 0)

    def _picture(self, real: Path, content: bytes, size: int) -> Picture:
        name, kind = self.workspace.display(real), re.match(_IMAGE, content)
        if not kind:
            raise _not_text(name)
        if size > MAX_IMAGE_BYTES:
            raise WorkspaceError(
                f"{name} is an image of over {MAX_IMAGE_BYTES:,} bytes. Read a scaled-down copy."
            )
        return Picture(content, f"image/{kind.lastgroup}")

    @contextlib.contextmanager
    def _explained(self, real: Path, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise WorkspaceError(self._explain(error, real, verb)) from None

    def _explain(self, error: OSError, real: Path, verb: str) -> str:
        name = self.workspace.display(real)
        if isinstance(error, disk.NotRegular):
            return f"{name} is a pipe, socket or device, not a regular file."
        match error.errno:
            case errno.ENOENT:
                create = " To create it, use write." * (verb == "change")
                return f"{name} does not exist. {self._suggestion(real)}{create}"
            case errno.EISDIR:
                return f"{name} is a directory, not a file. Use list to see what is in it."
            case errno.ENOTDIR if os.path.isfile(real) and verb in ("list", "enter"):
                return f"{name} is a file, not a directory. Use read to see what is in it."
            case errno.ENOSPC | errno.EDQUOT | errno.EFBIG:
                return f"Cannot write {name}: {error.strerror}. Free some space and try again."
        return f"Cannot {verb} {name}: {error.strerror}."

    def _suggestion(self, missing: Path) -> str:
        import difflib

        from elelem.workspace.look_alikes import spelt_out

        with contextlib.suppress(OSError), disk.open_folder(missing.parent) as folder:
            names = {name.lower(): name for name in os.listdir(folder)[:MAX_ENTRIES]}
            for close in difflib.get_close_matches(missing.name.lower(), names, n=1, cutoff=0.75):
                found = os.path.relpath(missing.with_name(names[close]), self.workspace.cwd)
                if not (found + missing.name).isascii() or found != found.strip():
                    return (
                        f"Did you mean {found}? That is {spelt_out(found)}, not {missing.name!a}."
                    )
                return f"Did you mean {found}?"
        return f"Paths start at {self.workspace.cwd}. Use list or search to find the right one."


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a loop of links
        return False


def _digest(content: bytes | None) -> str:
    return "" if content is None else hashlib.sha256(content).hexdigest()[:32]


def encoded(text: str) -> bytes:
    try:
        content = text.encode()
    except UnicodeError:
        raise WorkspaceError("The text has half of a surrogate pair. Send it again.") from None
    if len(content) > MAX_FILE_BYTES:
        raise _too_large("The text")
    return content


def _stale(name: str) -> WorkspaceError:
    return WorkspaceError(
        f"{name} has changed since you last saw it, so nothing was written. "
        "Read it again, then make your change."
    )


def _too_large(what: str) -> WorkspaceError:
    return WorkspaceError(f"{what} is over {MAX_FILE_BYTES >> 20} MiB. Use a command instead.")


def _create(change: Change) -> None:
    from elelem.workspace.writing import whole

    whole.create(change.path, change.after or b"", 0o666 if change.mode is None else 0o600)
    _give_mode(change)


def _give_mode(change: Change) -> None:
    if change.mode is not None:
        with disk.open_file(change.path) as (file, _):
            if stat.S_IMODE(os.fstat(file).st_mode) != change.mode:  # only its owner may
                os.fchmod(file, change.mode)


def require_text(name: str, content: bytes) -> None:
    if b"\0" in content[:_SNIFFED_BYTES]:
        raise _not_text(name)


def _not_text(name: str) -> WorkspaceError:
    return WorkspaceError(
        f"{name} holds NUL bytes: it is binary or UTF-16, not UTF-8 text. "
        "Use a command such as `file`, `od` or `iconv` on it."
    )
