"""Keep what is not the result, such as what plugins print, off stdout."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from elelem.base.secrets import Redactor
from elelem.host.text import visible


def say(text: str) -> None:
    """A line on stderr, in one write, with no key or control character in it."""
    sys.stderr.write(visible(Redactor()(text)) + "\n")


@contextmanager
def stdout_to_stderr() -> Iterator[TextIO]:
    """Divert all that the process and its children print. Gives the real stdout."""
    sys.stdout.flush()
    with open(os.dup(1), "w", encoding=sys.stdout.encoding, errors="backslashreplace") as real:
        os.dup2(2, 1)
        try:
            yield real
        finally:
            try:
                sys.stdout.flush()
            finally:
                os.dup2(real.fileno(), 1)
