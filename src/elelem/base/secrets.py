"""What is a secret: the one rule for the sandbox, saved state, logs, MCP servers and delegates.

A variable is *withheld* from commands if its name or its value looks like a key's. Its value is
also *blanked* in text, unless that would damage ordinary text, as a short word or a path would.
"""

import functools
import os
import re
from collections.abc import Collection, Iterable, Mapping

from msgspec.json import encode

BLANK = "[redacted]"

_WORDS = {"AUTH", "AUTHORIZATION", "PASS", "PAT", "COOKIE", "COOKIES", "DSN", "WEBHOOK"}
_WORD_ENDINGS = ("KEY", "KEYS", "TOKEN")
_NO_KEYS = ("MONKEY", "DONKEY", "TURKEY", "HOCKEY", "JOCKEY", "WHISKEY", "HOTKEY", "HOTKEYS")
_PARTS_OF_WORDS = ("SECRET", "PASSW", "PASSPHRASE", "CREDENTIAL")
# Whoever has this can make workers run commands, with or without a password in it.
DATABASE_URL = "ELELEM_DATABASE_URL"
# A name that ends in one of these words says something about a secret, and does not hold it.
_DESCRIBING = {
    *("NAME", "ID", "USER", "USERNAME", "METHOD", "MODE", "TYPE", "PROVIDER", "BACKEND", "REGION"),
    *("FILE", "PATH", "DIR", "SOCK", "HOST", "DOMAIN", "URL", "URI", "ENDPOINT"),
}

_KEY_PREFIXES = (
    *("sk-", "sk_", "rk_live_", "rk_test_", "gsk_", "xai-", "hf_", "AIza"),
    *("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-"),
    *("xoxa-", "xoxb-", "xoxe-", "xoxp-", "xoxr-", "xoxs-"),
)
# These are compiled at first use, which a run that starts no command never comes to.
_PREFIXED = f"(?:{'|'.join(_KEY_PREFIXES)})"
_OTHER_KEYS = r"\bA[KS]IA[0-9A-Z]{16}\b|\beyJ[\w-]{8,2000}\.[\w.-]{10,}"
_IN_A_VALUE = (
    rf"(?<![\w/.-]){_PREFIXED}[\w-]{{12}}|{_OTHER_KEYS}"
    r"|\bBearer \S{8}|PRIVATE KEY-----|://[^/\s:@]*:[^/\s@]+@|[?&]password="
)
_IN_PROSE = rf"""(?x)
    \b{_PREFIXED}(?=[\w-]{{0,40}}[0-9A-Z])[\w*-]{{12,}} | {_OTHER_KEYS}
    | -----BEGIN[A-Z ]{{1,20}}PRIVATE\ KEY-----[^-]*
    | (?P<label> (?i:bearer)\ (?=\S{{12}}) | ://[^\s:/@]{{1,100}}:(?=[^\s@/]{{1,200}}@)
        | (?i:api[-_]?key|token|secret|password)["']?\ ?[=:]\ ?["']?(?=[^\s"']{{8}})
      ) [^\s"'@]+
"""
_RANDOM = r"(?=[A-Za-z]*[0-9])(?=[0-9]*[A-Za-z])[A-Za-z0-9]{16}"
_SEAL = r"\[redacted ([0-9a-f]{16}) ([^\]]+)\]"

_declared: set[str] = set()  # for the whole process, as the environment is


def declare(names: Iterable[str]) -> None:
    """These variables hold keys, whatever they are called."""
    _declared.update(names)


def is_secret_name(name: str) -> bool:
    """For a variable, a header or a setting: `PGPASSWORD`, `X-Api-Key`, `clientSecret`."""
    if name in _declared or name == DATABASE_URL:
        return True
    words = _words(name)
    return any(map(_is_secret_word, words)) or (len(words) > 1 and words[-1] in ("PWD", "HEADERS"))


def can_be_blanked(value: str) -> bool:
    """Whether a secret is unlike ordinary text. A password such as `postgres` is not."""
    shortest = 10 if value.isalpha() or value.isdigit() else 8
    return len(value) >= shortest and not _is_path(value)


def without_secrets(
    environ: Mapping[str, str], *, names: Collection[str] = (), passed: Collection[str] = ()
) -> dict[str, str]:
    """`environ` less `names`, and what is named or shaped like a key or holds a known one."""
    keys = (environ.get(name, "").strip() for name in (*names, *_declared))
    known = list(filter(can_be_blanked, keys))

    def is_secret(name: str, value: str) -> bool:
        if name in names or is_secret_name(name) or _holds_a_secret(name, value):
            return True
        if name in ("PATH", "HOME"):
            return False
        return bool(re.search(_IN_A_VALUE, value)) or any(key in value for key in known)

    return {n: v for n, v in environ.items() if n in passed or not is_secret(n, v)}


def secrets_in(named: Mapping[str, str]) -> dict[str, str]:
    """What to blank of these variables or headers, by name. A part of a value is `NAME#0`."""
    found = {}
    for name, spaced in named.items():
        value = spaced.strip()
        is_secret = _holds_a_secret(name, value) or _is_a_key(value)
        if is_secret and can_be_blanked(value) and not value.startswith("Bearer "):
            found[name] = value
        for number, part in enumerate(_secret_parts(name, value)):
            found[f"{name}#{number}"] = part
    return found


def url_passwords(text: str, *, is_secret: bool = False) -> list[str]:
    """The forms in which the passwords of the URLs in `text` may turn up.

    With `is_secret`, the text is one URL that is known to be private. Its password may then hold
    any character, and a short one counts too, though only in its place.
    """
    if "://" not in text or not ("@" in text or "password=" in text):
        return []
    from urllib.parse import unquote

    password = ".+" if is_secret else r"[^/\s]+"
    forms = []
    for found in re.finditer(rf"://[^:/]*(:({password})@)|(password=([^&]+))", text):
        placed, bare = filter(None, found.groups())
        long_enough = list(filter(can_be_blanked, (bare, unquote(bare))))
        forms += [placed] if is_secret and not long_enough else long_enough
    return forms


def blank_key_shapes(text: str) -> str:
    """Blank whatever looks like a key. This guesses, so it is not for text that is used again."""
    return re.sub(_IN_PROSE, lambda found: (found["label"] or "") + BLANK, text)


class Redactor:
    """Blanks the secrets of an environment, and the values in `also`, as text and inside JSON."""

    def __init__(self, environ: Mapping[str, str] = os.environ, also: Iterable[str] = ()) -> None:
        self._environ, self._by_name = environ, secrets_in(environ)
        values = {*self._by_name.values(), *also}
        forms = values | set(map(_in_json, values))
        self._secrets = sorted(forms, key=len, reverse=True)  # one may be a part of another

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, BLANK)
        return text

    def sealed(self, json: str) -> str:
        """JSON with each key replaced by a mark that no model can forge, for `unsealed`."""
        seal, text = os.urandom(8).hex(), json
        for name, secret in sorted(self._by_name.items(), key=lambda item: -len(item[1])):
            text = text.replace(_in_json(secret), f"[redacted {seal} {name}]")
        return json if text == json else seal + text

    def unsealed(self, text: str) -> str:
        """With the keys back from the environment. `missing_key` finds those that are not there."""
        seal, brace, rest = text.partition("{")

        def put_back(mark: re.Match[str]) -> str:
            # Any variable will do: another release may have had another idea of what is secret.
            value = self._by_name.get(mark[2]) or self._environ.get(mark[2], "").strip()
            return _in_json(value) if value and mark[1] == seal else mark[0]

        return brace + (re.sub(_SEAL, put_back, rest) if seal else rest)


def missing_key(text: str) -> str | None:
    """The variable that `unsealed` needed for this text, and did not find."""
    found = re.search(_SEAL, text)
    return found[2].partition("#")[0] if found else None


def _is_secret_word(word: str) -> bool:
    if word in _WORDS or any(part in word for part in _PARTS_OF_WORDS):
        return True
    return word.endswith(_WORD_ENDINGS) and word not in _NO_KEYS


def _holds_a_secret(name: str, value: str) -> bool:
    """Under a doubtful name, such as `AUTH_SERVICE` or `GH_TOKENS`, only a random value is one."""
    words = _words(name)
    if name in _declared or "WEBHOOK" in words:  # a webhook's URL is its key
        return True
    if words[-1] in _DESCRIBING or name.startswith("GIT_CONFIG_KEY_"):  # that is a setting's name
        return False
    spelt = "_".join(words)
    if _is_secret_word(words[-1]) or "PASSW" in spelt or spelt.endswith("_PWD"):
        return True
    is_doubtful = is_secret_name(name) or "KEY" in spelt or "TOKEN" in spelt
    return is_doubtful and bool(re.search(_RANDOM, value))


def _is_a_key(value: str) -> bool:
    return value.startswith((*_KEY_PREFIXES, "AKIA", "ASIA", "eyJ")) and bool(
        re.fullmatch(_IN_PROSE, value)
    )


def _secret_parts(name: str, value: str) -> list[str]:
    parts = url_passwords(value, is_secret=is_secret_name(name))
    if "Bearer " in value:
        parts += filter(can_be_blanked, re.findall(r"Bearer ([^\s,]+)", value))
    return parts


@functools.lru_cache(maxsize=1024)
def _words(name: str) -> tuple[str, ...]:
    if name not in (name.upper(), name.lower()):
        name = re.sub("(?<=[a-z])(?=[A-Z])", "_", name)
    words = (word.rstrip("0123456789") for word in name.upper().replace("-", "_").split("_"))
    return tuple(filter(None, words)) or ("",)


def _is_path(value: str) -> bool:
    """A key in base64 may start with a slash too, so the path's first folder has to exist."""
    if value.startswith(("~/", "./", "../")):
        return True
    return value.startswith("/") and value[1] != "/" and os.path.exists("/" + value.split("/")[1])


def _in_json(text: str) -> str:
    return encode(text.encode(errors="replace").decode()).decode()[1:-1]
