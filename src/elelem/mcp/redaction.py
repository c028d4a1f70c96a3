"""A server's secrets, and its log without them. Any thread may read either."""

from elelem.base.secrets import Redactor, can_be_blanked

_LOG_BYTES = 32 << 10
_SHOWN_CHARACTERS = 4000


class ServerSecrets:
    """Those of its entry, and the tokens that it has been sent since."""

    def __init__(self, known: frozenset[str]) -> None:
        self._known = known
        self._redact = Redactor({}, also=known)

    def add(self, secret: str) -> None:
        if secret not in self._known and can_be_blanked(secret):
            self._known |= {secret}
            self._redact = Redactor({}, also=self._known)

    def redact(self, text: str) -> str:
        return self._redact(text)


class ServerLog:
    """The end of its stderr."""

    def __init__(self, secrets: ServerSecrets) -> None:
        self._secrets = secrets
        self._data = bytearray()

    def add(self, data: bytes) -> None:
        self._data += data
        del self._data[:-_LOG_BYTES]

    def clear(self) -> None:
        self._data.clear()

    def text(self) -> str:
        """Cut after redacting, so that no half of a secret is left."""
        whole = self._secrets.redact(bytes(self._data).decode(errors="replace"))
        return whole[-_SHOWN_CHARACTERS:].strip()
