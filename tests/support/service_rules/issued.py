"""The reasoning that a server has given out, and the signatures that it puts on it."""

import hashlib
import json

THINKING = ("thinking", "redacted_thinking")


def digest(text):
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:12]


def seal(text, *bound_to):
    """A signature that any mock can check, since a test may go on with a second server."""
    return ".".join(["mock", digest(text), *bound_to])


class Issued:
    def __init__(self):
        self.replies = {}  # by `reply_key`: what must come back with the reply
        self.followers = {}  # by a Responses reasoning item's id: the id of the item after it
        self._verbatim = []

    def note_verbatim(self, text):
        """A test wrote this reply itself, so whatever signatures it holds are good."""
        self._verbatim.append(text)

    def wrote(self, signature):
        return bool(signature) and any(signature in text for text in self._verbatim)

    def is_genuine(self, signature, text=""):
        return signature.startswith(seal(text)) or self.wrote(signature)

    def note(self, text, call_ids, reasoning):
        # Two replies that look alike cannot be told apart when they come back.
        key = reply_key(text, call_ids)
        self.replies[key] = reasoning if self.replies.get(key, reasoning) == reasoning else None


def reply_key(text, call_ids):
    return tuple(call_ids) or text


def blocks_of(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


class Prefix:
    """What one of Claude's thinking blocks is bound to: all that came before it.

    Cache marks do not count. Of earlier thinking only the last block does, so blocks can be
    dropped from the front but not from the middle.
    """

    def __init__(self, body):
        self._hash, self.last_thinking = hashlib.sha256(), ""
        for block in (*(body.get("tools") or ()), *blocks_of(body.get("system") or ())):
            self.add("system", block)

    def add(self, role, block):
        if block.get("type") in THINKING:
            self.last_thinking = digest(block.get("signature") or block["data"])
        else:
            unmarked = {name: value for name, value in block.items() if name != "cache_control"}
            self._hash.update(json.dumps([role, unmarked], sort_keys=True).encode())

    @property
    def state(self):
        return self._hash.hexdigest()[:12]
