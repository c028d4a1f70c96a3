"""What stands at a path at one moment, and a path's step from one such version to another."""

import stat

from msgspec import Struct


class Version(Struct, frozen=True, array_like=True, gc=False):
    """A file, a link or a folder. A file's content is known only as far as the last three say."""

    mode: int
    owner: tuple[int, int] = (-1, -1)
    size: int = 0
    modified: int = 0  # in nanoseconds
    inode: int = 0
    target: bytes = b""  # of a link
    digest: str = ""  # SHA-256
    kept: str = ""  # its name among the turn's contents
    at: bytes = b""  # not kept, since the step's other side has the same file at this path

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)


class Step(Struct, frozen=True, array_like=True, gc=False):
    """`path` is real and absolute, and None is absence.

    A later change to the path of a `minor` step does not stop an undo: that path is left as it is.
    """

    path: bytes
    old: Version | None
    new: Version | None
    minor: bool = False
    continues: bool = False  # a command held the file open since the step before

    def reversed(self) -> "Step":
        return Step(self.path, self.new, self.old, self.minor)
