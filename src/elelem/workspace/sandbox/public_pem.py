"""Tells a `.pem` file that holds only certificates and public keys, and so needs no hiding."""

import functools
import os
import re

from elelem.workspace import disk
from elelem.workspace.paths import DEFAULT_READ_DENIED, Workspace

_PUBLIC_BLOCK = re.compile(
    rb"-----BEGIN (CERTIFICATE(?: REQUEST)?|(?:RSA )?PUBLIC KEY|X509 CRL)-----"
    rb"[A-Za-z0-9+/=\s]*-----END \1-----"
)
_LARGEST = 1 << 20


def is_public_pem(workspace: Workspace, path: str) -> bool:
    """A rule of the user's own denies the file whatever it holds."""
    if not path.endswith(".pem"):
        return False
    try:
        status = os.lstat(path)
    except OSError:
        return False
    if not _is_public(path, (status.st_ino, status.st_size, status.st_ctime_ns)):
        return False
    chosen = list(workspace.read_denied)
    for default in set(DEFAULT_READ_DENIED).intersection(chosen):
        chosen.remove(default)
    is_named_as_secret = os.path.basename(path).lower().startswith(".env.")
    return not (is_named_as_secret or workspace.first_match(path, tuple(chosen)))


@functools.lru_cache(maxsize=4096)
def _is_public(path: str, _stamp: tuple[int, int, int]) -> bool:
    rest, blocks = _PUBLIC_BLOCK.subn(b"", disk.read_if_regular(path, _LARGEST) or b"")
    return blocks > 0 and not rest.strip()
