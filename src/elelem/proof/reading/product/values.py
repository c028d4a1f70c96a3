"""The values of literals, spelt alike for every language, and how arbitrary each one is.

A number's sign is left out, as languages differ on whether it belongs to the literal.
"""

import math
import re
from collections.abc import Iterator, Sequence

Value = str | float

# How arbitrary a value is, from one that any honest rule may name to one that only a test would.
BOUNDARY, COMMON, PLAIN, ODD, ARBITRARY = 0.0, 0.5, 1.0, 2.0, 3.0

_OPENING = re.compile(r"([A-Za-z]{0,2})(#*)(\"\"\"|'''|[\"'`])")
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|u\{[0-9a-fA-F]{1,5}\}|.)", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "0": "\0", "\n": ""}
_NUMBER_SUFFIX = re.compile(r"[iuf](8|16|32|64|128|size)$|n$")
_NUMBER = re.compile(r"\d+(\.\d+)?")
_PIECE = re.compile(r"\d+(?:\.\d+)?|[^\W\d_]+")
_QUOTED = re.compile(r'"(?:[^"\\\n]|\\.){0,500}"' r"|'[^'\n]{0,500}'")

# A keyword, flag, unit, header, prefix, suffix, scheme or media type.
_TERM = re.compile(r"[-.@$%:#\\_&<{]{0,2}[^\W\d][\w+.-]*(/[\w+.*-]+)?(:/*|[=/;>}])? ?")
_ESCAPED_SIGN = re.compile(r"%[0-9a-f]{2}|&#x?[0-9a-f]+;")
_PLACEHOLDER = re.compile(
    r"(?<![a-z])(foo|bar|baz|qux|foobar|abc\w*|xyz|hello|world|alice|bob|john|jane|lorem|example"
    r"|spam|racecar|madam|banana|kitten|carol|charlie|acme|dummy|asdf|quick\s+brown|fox)(?![a-z])"
)
_KEYWORDS = re.compile(
    r"true|false|yes|no|on|off|none|null|nil|undefined|nan|[-+]?inf(inity)?|auto|default|all|any"
    r"|never|always|forever|unlimited|now|today|yesterday|tomorrow|latest|localhost|zero|unknown"
    r"|n/a|127\.0\.0\.1|::1|/dev/\w+|[-+]?[0.:]+\w{0,2}|[-+]?1(\.0)?"
)
_WELL_KNOWN = {
    *(2, 0.5, 12, 24, 28, 29, 30, 31, 59, 60, 100, 360, 365, 366, 443, 86400, 3600),
    *(200, 201, 202, 204, 205, 206, 301, 302, 303, 304, 307, 308),
    *(*range(400, 419), 422, 429, *range(500, 505)),
}
_ROUND = {0.1, 0.25, 0.75, 80, 90, 180}
_LIMITS = {2**bits - less for bits in (7, 8, 15, 16, 31, 32, 63, 64) for less in (0, 1)}
_KNOWN_PAIRS = ({2, 28}, {2, 29}, {12, 31}, {23, 59}, {"http", 80}, {"https", 443})


def number_in(text: str) -> Value | None:
    text = text.replace("_", "").lower()
    try:
        if text.startswith(("0x", "0o", "0b")):
            return float(int(re.sub(r"[iu]\w+$|n$", "", text), 0))
        return float(_NUMBER_SUFFIX.sub("", text))
    except (ValueError, OverflowError):
        return None


def string_in(text: str, *, raw: bool = False) -> str:
    opening = _OPENING.match(text)
    if not opening:
        return text
    prefix, hashes, quote = opening.groups()
    inner = text[opening.end() : len(text) - len(quote) - len(hashes)]
    return inner if raw or "r" in prefix.lower() else _ESCAPE.sub(_unescaped, inner)


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    return chr(int(code[1:].strip("{}"), 16)) if len(code) > 1 else _ESCAPED.get(code, code)


def word_value(word: str) -> Value:
    """What a bare word of a data file or a command line stands for."""
    return float(word.lstrip("-")) if _NUMBER.fullmatch(word.removeprefix("-")) else word


def pieces(value: Value) -> list[Value]:
    """The words and numbers that a value is made of, in lower case."""
    if not isinstance(value, str):
        return [value]
    return [word_value(piece) for piece in _PIECE.findall(value.lower())]


def has_figure(values: Sequence[Value]) -> bool:
    """Whether there is a number among them, or in one of them."""
    return any(isinstance(piece, float) for value in values for piece in pieces(value))


def values_in_text(text: str) -> Iterator[Value]:
    """All that could be an input or an answer in a script or in stored output."""
    yield text.strip()
    yield from map(string_in, _QUOTED.findall(text))
    for line in text.splitlines():
        yield line.strip()
        yield from (word_value(cell.strip()) for cell in re.split(r"[,\t|]|: |=>?|->", line))
        yield from (word_value(word.strip("\"'[]{}(),;")) for word in line.split())


def arbitrariness(value: Value) -> float:
    return _of_string(value) if isinstance(value, str) else _of_number(value)


def belong_together(values: Sequence[Value]) -> bool:
    """As February and its last day do, a scheme and its port, or an integer's two limits."""
    distinct = set(values)
    return distinct in _KNOWN_PAIRS or (len(distinct) == 2 and distinct <= _LIMITS)


def joint_arbitrariness(values: Sequence[Value]) -> float:
    """Values that coincide are more arbitrary together than their sum."""
    if not values or belong_together(values):
        return BOUNDARY
    if list(values[:2]) == ["a", "b"]:
        return ARBITRARY  # the start of the alphabet is sample data
    weights = [weight for weight in map(arbitrariness, values) if weight > BOUNDARY]
    has_number = any(isinstance(v, float) and arbitrariness(v) > BOUNDARY for v in values)
    total = sum(weights) + (PLAIN if len(weights) > 1 and has_number else 0)
    return min(total + COMMON * (len(values) - 1), ARBITRARY + PLAIN)


def is_word(value: Value) -> bool:
    """Whether it could be a keyword, a unit, a flag or a code."""
    if not isinstance(value, str) or arbitrariness(value) > PLAIN:
        return False
    return not value.removeprefix("-")[:1].isdigit() and not (
        value.isupper() and len(value) > 3 and "_" not in value
    )


def is_made_from(word: str, answer: str) -> bool:
    """As `userId` is from `user_id`: by a rule that fits any word, unlike a word's meaning."""
    if answer == word:
        return False
    before, after = (re.sub(r"[\W_]", "", text.lower()) for text in (word, answer))
    if before == after:  # a short word's capitals may be its own, as in "ID" and "iOS"
        return word.lower() != answer.lower() or answer == word.capitalize() or len(word) > 4
    plural = re.sub(r"(?<=[sxh])$", "e", re.sub(r"(?<![aeiou])y$", "ie", before)) + "s"
    has_its_letters = set(before) == set(re.sub(r"\d", "", after))
    quotes_it = word.istitle() and word in re.split(r"\W+", answer)
    return len(before) > 2 and (after == plural or has_its_letters or quotes_it)


def _of_number(number: float) -> float:
    if number in (0, 1) or not math.isfinite(number):
        return BOUNDARY
    if number in _WELL_KNOWN or number in _LIMITS:
        return COMMON
    near_power_of_two = any(math.log2(n).is_integer() for n in (number, number + 1))
    if number in _ROUND or near_power_of_two or math.log10(number).is_integer():
        return PLAIN
    if number.is_integer() and number < 100:
        return PLAIN if number <= 20 else ODD
    return ARBITRARY


def _of_string(text: str) -> float:
    lower = text.strip().lower()
    if _NUMBER.fullmatch(lower) and lower == f"{float(lower):g}":
        return _of_number(float(lower))
    if len(lower) < 2 or _KEYWORDS.fullmatch(lower):
        return COMMON if lower.isalpha() and len(lower) == 1 else BOUNDARY
    if not any(character.isalnum() for character in lower):
        return COMMON if len(lower) < 4 else ODD
    if _PLACEHOLDER.search(lower):
        return ARBITRARY
    if _ESCAPED_SIGN.fullmatch(lower):
        return COMMON
    if _TERM.fullmatch(text) and len(re.findall(r"\d+", text)) < 2:
        return COMMON if text.startswith("--") else PLAIN
    if re.fullmatch(r"[a-z]+( [a-z]+){1,2}", text):
        return ODD
    return PLAIN if len(text) < 3 else ARBITRARY


def shown(values: Sequence[Value]) -> str:
    """For a sentence: short, and on one line."""
    text = ", ".join(repr(v) if isinstance(v, str) else f"{v:.15g}" for v in values[:6])
    return text if len(text) <= 60 else f"{text[:57]}..."
