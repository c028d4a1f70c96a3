"""Whether one path lies in another, by their spelling alone."""

from collections.abc import Iterator


def inside(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def lineage(path: str) -> Iterator[str]:
    """`path` and each folder above it, but for the root."""
    while path:
        yield path
        path = path.rpartition("/")[0]
