"""Receipts for what elelem itself writes to .plugin-code, which commands may not change.

The sandbox undoes changes made there while a command runs, and cannot see who made them. A receipt
in the state folder, where no command can write, tells it that another elelem did.
"""

import contextlib
import time
from pathlib import Path

RECORDS_FOLDER = ".plugin-code"
_KEPT_SECONDS = 86_400


def leave_receipt(state_dir: Path, data: bytes) -> None:
    """Call this before writing `data`."""
    receipt = _receipt(state_dir, data)
    receipt.parent.mkdir(0o700, parents=True, exist_ok=True)
    for old in receipt.parent.iterdir():
        with contextlib.suppress(FileNotFoundError):
            if old.stat().st_mtime < time.time() - _KEPT_SECONDS:
                old.unlink()
    receipt.touch()


def has_receipt(state_dir: Path, data: bytes) -> bool:
    return _receipt(state_dir, data).exists()


def _receipt(state_dir: Path, data: bytes) -> Path:
    import hashlib

    return state_dir / "receipts" / hashlib.sha256(data).hexdigest()
