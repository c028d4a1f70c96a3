"""The sentences for events that every Output words alike.

`elelem ask` loads this before its first request, so it imports nothing new.
"""

from elelem.events import Retrying
from elelem.host.events import Compacted, ReplyDiscarded
from elelem.host.text import one_line


def sentence_for(event: Retrying | ReplyDiscarded | Compacted) -> str:
    """One line of plain text."""
    match event:
        case Retrying(failure):
            return f"Trying again in {failure.delay:.1f} s: {one_line(failure.error)}"
        case ReplyDiscarded(reason):
            return f"The reply broke off, and is being asked for again: {one_line(reason)}"
        case Compacted(before, after):
            return f"Compacted about {before:,} tokens to {after:,}."
