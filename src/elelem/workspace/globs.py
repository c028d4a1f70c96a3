"""Globs as .gitignore spells them, turned into regular expressions that are never exponential.

Ignore files are read exactly as git reads them. Rules and searches also have `{a,b}`.
"""

import re

from elelem.workspace.errors import WorkspaceError

MAX_EXPANSION = 20_000  # characters, in all the globs that one glob's braces stand for

_NOTHING = "(?!)"
_TOKEN = r"(?sa)\\.|\[[!^]?+\]?+(?>(?:\[:\w+:\]|\\.|[^\]\\])*)\]|\*+|."
_MEMBER = r"(?sa)\[:(\w+):\]|\\?(.)(?:-\\?(.))?"
# Brackets that end at the first `]`, inside one name, and in which nothing else is special.
_PLAIN_TOKEN = r"(?s)\\.|\[[!^]?\]?[^\]/]*\]|\*+|."
_CLASSES = {
    "alnum": r"a-zA-Z0-9",
    "alpha": r"a-zA-Z",
    "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": r"0-9",
    "graph": r"!-~",
    "lower": r"a-z",
    "print": r" -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r" \t-\r",
    "upper": r"A-Z",
    "xdigit": r"0-9a-fA-F",
}


def translate(glob: str) -> str:
    """The regular expression for a whole slash-separated path. `*` and `?` match no slash.

    Brackets are read both as git does and plainly, since a deny rule must bind either way: to
    git, `a[1` matches nothing.
    """
    as_git = _tokens(_TOKEN, glob)
    plainly = [each for token in _tokens(_PLAIN_TOKEN, glob) for each in _respelt(token)]
    readings = [as_git] if plainly == as_git else [as_git, plainly]
    expressions = [_path(each) for tokens in readings for each in _expanded(tokens, glob)]
    return "(?s:" + "|".join(dict.fromkeys(expressions)) + ")"


def anywhere(glob: str) -> str:
    """Like `translate`, but a glob with no inner slash names something at any depth."""
    glob = glob.rstrip("/")
    if "/" not in glob:
        glob = "**/" + glob
    return translate(glob.removeprefix("./").lstrip("/"))


def translate_as_git(glob: str) -> str:
    """With no braces and no second reading. `a/*` does not match `a/`, the folder itself."""
    return _path(re.findall(_TOKEN, glob)) + "(?<=[^/])"


def _respelt(token: str) -> list[str]:
    """The tokens by which git would mean what this one plainly says."""
    if token in ("[", "\\", "[]"):
        return ["\\" + character for character in token]
    if not token.startswith("["):
        return [token]
    negated = token[1] in "!^"
    found = re.findall(r"(?s)(.)(?:-(.))?", token[1 + negated : -1])
    ranges = [(low, high or low) for low, high in found if low <= (high or low)]
    members = "".join(f"\\{low}-\\{high}" for low, high in ranges)
    if not members:
        return ["?" if negated else token]
    if negated:
        return [f"[!{members}]"]
    if any(low <= "/" <= high for low, high in ranges):  # as in `[.-_]`
        return ["{", f"[{members}]", ",", "/", "}"]
    return [f"[{members}]"]


def _expanded(tokens: list[str], glob: str) -> list[list[str]]:
    """A list of tokens for each choice among the braces."""
    if "{" not in tokens:
        return [tokens]
    current: list[list[str]] = [[]]
    # For each open brace: what came before it, and its choices up to the last comma.
    opened: list[tuple[list[list[str]], list[list[str]]]] = []
    for token in tokens:
        if token == "{":
            opened.append((current, []))
            current = [[]]
        elif token == "," and opened:
            opened[-1][1].extend(current)
            current = [[]]
        elif token == "}":
            before, choices = opened.pop()
            current = _product(before, choices + current, glob)
        else:
            current = _product(current, [[token]], glob)
    return current


def _product(starts: list[list[str]], ends: list[list[str]], glob: str) -> list[list[str]]:
    size = sum(map(len, starts)) * len(ends) + sum(map(len, ends)) * len(starts)
    if max(size, len(starts) * len(ends)) > MAX_EXPANSION:
        raise WorkspaceError(
            f"The braces in the glob {glob[:200]} expand to over {MAX_EXPANSION:,} characters. "
            "Use wildcards in their place, or several globs."
        )
    return [start + end for start in starts for end in ends]


def _tokens(kind: str, glob: str) -> list[str]:
    """Braces that do not pair up stand for themselves."""
    tokens = re.findall(kind, glob)
    if _balanced(tokens):
        return tokens
    return ["\\" + token if token in ("{", "}") else token for token in tokens]


def _balanced(tokens: list[str]) -> bool:
    depth = 0
    for token in tokens:
        depth += (token == "{") - (token == "}")
        if depth < 0:
            return False
    return depth == 0


def _path(tokens: list[str]) -> str:
    names: list[list[str]] = [[]]
    for token in tokens:
        if token in ("/", "\\/"):
            names.append([])
        else:
            names[-1].append(token)
    stretches = [""]
    for number, name in enumerate(names, 1):
        is_any_depth = len(name) == 1 and name[0].startswith("**")
        if is_any_depth:
            stretches.append("")
        if number == len(names):
            stretches[-1] += _name(name)
        elif not is_any_depth:
            stretches[-1] += _name(name) + "/"
    return _join(stretches, "(?:[^/]*/)*")


def _name(tokens: list[str]) -> str:
    stretches = [""]
    for token in tokens:
        if token.startswith("*"):
            stretches.append("")
        else:
            stretches[-1] += _character(token)
    return _join(stretches, "[^/]*")


def _join(stretches: list[str], wildcard: str) -> str:
    """Inner stretches take their first match for good, so that no pattern is exponential."""
    first, *rest = stretches
    if not rest:
        return first
    inner = "".join(f"(?>{wildcard}?{stretch})" for stretch in rest[:-1])
    return first + inner + wildcard + rest[-1]


def _character(token: str) -> str:
    if token == "?":
        return "[^/]"
    if token in ("[", "\\"):  # left open: git matches nothing
        return _NOTHING
    if not token.startswith("["):
        return re.escape(token[-1])
    negated = token[1] in "!^"
    members = ""
    for named, low, high in re.findall(_MEMBER, token[1 + negated : -1]):
        if named and named not in _CLASSES:
            return _NOTHING
        members += _CLASSES[named] if named else f"{re.escape(low)}-{re.escape(max(low, high))}"
    return f"(?!/)[^{members}]" if negated else f"(?!/)[{members}]"
