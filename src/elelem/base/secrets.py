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
_RANDOM = r"(?<![A-Za-z0-9])(?=[A-Za-z]*+[0-9])(?=[0-9]*+[A-Za-z])[A-Za-z0-9]{16}"
_SEAL = r"\[redacted ([0-9a-f]{16}) ([^\]]+)\]"

_IN_A_URL = r"://([^\s:/@]{0,100}):([^\s/@]{6,200})@[\w\[]"
_LONG_KEY = rf"(?<![\w-]){_PREFIXED}(?=[\w-]{{0,60}}[0-9])(?=[\w-]{{0,60}}[A-Z])[\w-]{{30,400}}"
_CUT = r"\n?\[(?:\.\.\.|…) [\d,]+ characters left out (?:\.\.\.|…)\]\n?|…"
_SHORTEST_PIECE = 8  # of a secret that a cut has split
_TELLING = 12  # random characters, by which the start of a secret is known
_KEY_LINE = 60  # characters; the many lines of private keys are looked for only where one could be
MAX_LEARNT = 20_000

# For the whole process, as the environment is.
_declared: set[str] = set()
_learnt: dict[str, str] = {}  # value -> where it can be found again, if it can
_expected: dict[str, int] = {}  # the digest of a secret that has not been seen -> its length


def declare(names: Iterable[str]) -> None:
    """These variables hold keys, whatever they are called."""
    _declared.update(names)


def learn(by_name: Mapping[str, str]) -> None:
    """From now on every Redactor blanks these values. A later process can learn them again."""
    if len(_learnt) < 2 * MAX_LEARNT:  # what tools print cannot take up the second half
        _learnt.update({value: name for name, value in by_name.items()})


def learn_in_passing(values: Iterable[str]) -> None:
    """As `learn`, for values that a later process may not come across."""
    for value in values:
        if len(_learnt) < MAX_LEARNT:
            _learnt.setdefault(value, "")


def digest_of(secret: str) -> str:
    import hashlib

    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def expect(digest: str, length: int) -> None:
    """`learn_by_shape` will know this secret, though its value is kept elsewhere."""
    _expected[digest] = length


def learn_by_shape(text: str) -> None:
    """The passwords in its URLs, what can only be a service's key, and what is expected."""
    for length in set(_expected.values()):
        runs = re.finditer(rf"(?<![A-Za-z0-9])(?=([!-~]{{{length}}})(?![A-Za-z0-9]))", text)
        known = (run[1] for run in runs if digest_of(run[1]) in _expected)
        learn_in_passing(filter(can_be_blanked, known))
    learn_in_passing(passwords_in_urls(text))
    if any(prefix in text for prefix in _KEY_PREFIXES):
        learn_in_passing(key for key in re.findall(_LONG_KEY, text) if len(set(key)) > 16)


def passwords_in_urls(text: str) -> list[str]:
    """In free text. A plain word or a template's gap is left alone, and a short one is placed."""
    found = []
    for user, password in re.findall(_IN_A_URL, text) if "://" in text and "@" in text else ():
        is_a_gap = re.search(r"[{}<>\[\]]|^[$%]|%[s(]|^(.)\1+$|(?i:pass(?:wor)?d)$", password)
        is_a_word = password.isalpha() and not can_be_blanked(password)
        if not (is_a_gap or is_a_word or password == user):
            is_telling = len(password) >= 12 and not password.isalpha()
            found += url_passwords(f"://:{password}@") if is_telling else [f":{password}@"]
    return found


def random_words(text: str) -> list[str]:
    """Runs of letters and digits that no person would choose, each with what is joined to it."""
    words = re.findall(r"[\w+/-]{16,2000}={0,2}", text)
    return [word for word in words if re.search(_RANDOM, word) and can_be_blanked(word)]


def is_declared(name: str) -> bool:
    return name in _declared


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
    """Blanks the secrets of an environment, those learnt, and `also`, as text and inside JSON."""

    def __init__(self, environ: Mapping[str, str] = os.environ, also: Iterable[str] = ()) -> None:
        self._environ, self._of_environ = environ, secrets_in(environ)
        self._given = {*self._of_environ.values(), *also}
        self._forms: tuple[int, list[str], list[str]] = -1, [], []
        self._starts: dict[str, str] = {}

    @property
    def generation(self) -> int:
        """Changes when a secret is learnt."""
        return len(_learnt)

    def __call__(self, text: str) -> str:
        is_current = self._forms[0] == self.generation
        _, secrets, key_lines = self._forms if is_current else self._gather()
        starts = self._starts
        if key_lines and re.search(rf"[A-Za-z0-9+/]{{{_KEY_LINE}}}", text):
            secrets = key_lines + secrets
        begun = [secret for secret in secrets if starts.get(secret, secret) in text]
        for secret in begun:
            is_placed = secret[0] == ":" and secret[-1] == "@"
            text = text.replace(secret, f":{BLANK}@" if is_placed else BLANK)
        for secret in filter(starts.__contains__, begun):
            text = _without_start(text, secret, starts[secret])
        if secrets and ("…" in text or " left out " in text):
            return _without_pieces(text, secrets)
        return text

    def _gather(self) -> tuple[int, list[str], list[str]]:
        learnt = list(_learnt)
        values = {*self._given, *learnt}
        forms = values | set(map(_in_json, values))
        if odd := [value for value in values if not _is_plain(value)]:
            from urllib.parse import quote

            forms |= {quote(value, safe="", errors="replace") for value in odd}
        ordered = sorted(forms, key=len, reverse=True)  # one may be a part of another
        lines = {form for form in ordered if len(form) >= _KEY_LINE and _is_base64(form)}
        self._starts = {form: start for form in ordered if (start := _telling_start(form))}
        self._forms = len(learnt), [form for form in ordered if form not in lines], list(lines)
        return self._forms

    @property
    def _by_name(self) -> dict[str, str]:
        return {name: value for value, name in list(_learnt.items()) if name} | self._of_environ

    def sealed(self, json: str) -> str:
        """JSON with each key replaced by a mark that no model can forge, for `unsealed`."""
        seal, text = os.urandom(8).hex(), json
        for name, secret in sorted(self._by_name.items(), key=lambda item: -len(item[1])):
            text = text.replace(_in_json(secret), f"[redacted {seal} {_in_json(name)}]")
        return json if text == json else seal + text

    def unsealed(self, text: str) -> str:
        """With the keys back from the environment. `missing_key` finds those that are not there."""
        seal, brace, rest = text.partition("{")

        def put_back(mark: re.Match[str]) -> str:
            # Any variable will do: another release may have had another idea of what is secret.
            value = self._by_name.get(mark[2]) or self._environ.get(mark[2], "").strip()
            return _in_json(value) if value and mark[1] == seal else mark[0]

        return brace + (re.sub(_SEAL, put_back, rest) if seal else rest)


def _telling_start(secret: str) -> str:
    """As much of it as no other text starts with, if it is random. All JWTs start alike."""
    found = None if "eyJ" in secret else re.search(_RANDOM, secret)
    return secret[: found.start() + _TELLING] if found else ""


def _without_start(text: str, secret: str, start: str) -> str:
    """`cut`, `head -c` or a shortened repr may have left most of it, at the end of a line."""
    first, *parts = text.split(start)
    rest, kept = secret[len(start) :], [first]
    for part in parts:
        after = part[next(n for n in range(len(rest), -1, -1) if part.startswith(rest[:n])) :]
        is_cut = not after or after.startswith(("\n", "\r", "\\n", "..."))
        kept.append(BLANK + after if is_cut else start + part)
    return "".join(kept)


def _without_pieces(text: str, secrets: list[str]) -> str:
    """A cut may have left the start of a secret before its mark, or the end of one after it."""
    parts = re.split(f"({_CUT})", text, maxsplit=1000)
    for index in range(0, len(parts), 2):
        part = parts[index]
        for secret in secrets:
            if index and (end := secret[-_SHORTEST_PIECE:]) in part[: len(secret)]:
                length = part.index(end) + len(end)
                part = BLANK + part[length:] if secret.endswith(part[:length]) else part
            start = part.rfind(secret[:_SHORTEST_PIECE], max(len(part) - len(secret), 0))
            if parts[index + 1 : index + 2] and start >= 0 and secret.startswith(part[start:]):
                part = part[:start] + BLANK
        parts[index] = part
    return "".join(parts)


def _is_plain(value: str) -> bool:
    return value.replace("-", "").replace("_", "").isalnum() or (value[0], value[-1]) == (":", "@")


def _is_base64(value: str) -> bool:
    return value.isascii() and value.replace("+", "").replace("/", "").isalnum()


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
    if name == "AZURE_TOKEN_CREDENTIALS":  # it names a way to sign in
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
