"""Keep outside text from doing harm where it is shown or stored."""

import os
import re
from typing import ClassVar

from msgspec.json import encode

# C0 and C1 controls but for tab and newline, the marks that reorder text, and lone surrogates.
_CONTROLS = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
_SECRET_ENDINGS = ("_KEY", "_TOKEN", "_SECRET", "_PASSWORD")
_SHORTEST_SECRET = 10


def visible(text: str) -> str:
    """The text with its control characters spelt out, so that it cannot drive a terminal."""
    if text.replace("\n", "").replace("\t", "").isprintable():
        return text
    return re.sub(_CONTROLS, lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str, width: int = 200) -> str:
    line = visible(" ".join(text[: width * 8].split()))
    return line if len(line) <= width else f"{line[: width - 1]}…"


def _passwords(url: str) -> list[str]:
    """The forms in which a URL's password may turn up. A short one counts only in its place."""
    if not url or not (found := re.search(r"://[^:/]*(:(.+)@)|(password=([^&]+))", url)):
        return []
    from urllib.parse import unquote

    placed, bare = filter(None, found.groups())
    return [form for form in (bare, unquote(bare)) if len(form) >= _SHORTEST_SECRET] or [placed]


class Redactor:
    """Blanks the values of the environment's keys: known by their endings, or listed in `names`."""

    names: ClassVar[frozenset[str]] = frozenset()  # the environment is the whole process's too

    def __init__(self) -> None:
        self._by_name = {
            name: value.strip()
            for name, value in os.environ.items()
            if name in self.names or name.upper().endswith(_SECRET_ENDINGS)
            if len(value.strip()) >= _SHORTEST_SECRET
        }
        url = os.environ.get("ELELEM_DATABASE_URL", "").strip()
        for number, password in enumerate(_passwords(url)):
            self._by_name[f"ELELEM_DATABASE_URL#{number}"] = password
        self._in_json = {name: _in_json(value) for name, value in self._by_name.items()}
        forms = {*self._by_name.values(), *self._in_json.values()}
        self._secrets = sorted(forms, key=len, reverse=True)  # one may be a part of another

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[redacted]")
        return text

    def sealed(self, json: str) -> str:
        """JSON with each key replaced by a mark that no model can forge, for `unsealed`."""
        seal, text = os.urandom(8).hex(), json
        for name, secret in sorted(self._in_json.items(), key=lambda item: -len(item[1])):
            text = text.replace(secret, f"[redacted {seal} {name}]")
        return json if text == json else seal + text

    def unsealed(self, text: str) -> str:
        """With the keys back from the environment. `missing_key` finds those that are not there."""
        seal, brace, rest = text.partition("{")
        for name, secret in self._in_json.items() if seal else ():
            rest = rest.replace(f"[redacted {seal} {name}]", secret)
        return brace + rest


def missing_key(text: str) -> str | None:
    found = re.search(r"\[redacted [0-9a-f]{16} (\w+)", text)
    return found[1] if found else None


def _in_json(text: str) -> str:
    return encode(text.encode(errors="replace").decode()).decode()[1:-1]
