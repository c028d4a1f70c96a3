"""The @path words in an instruction file."""

import re
from collections.abc import Iterator

_FENCE = r"[ \t>]*(?:[-*+][ \t]+|\d+[.)][ \t]+)?(`{3,}|~{3,})(.*)"
_SPAN = r"(?<!`)(`{1,3})(?!`)(?:[^\n]|\n(?!\s*\n)){1,2000}?(?<!`)\1(?!`)"
_COMMENT = r"(?s:<!--.{0,20000}?-->)"
_MENTION = r"""(?<![^\s(\[*])@(?:"([^"\n]+)"|((?:\\ |[^\s`])+))"""


def mentions(text: str) -> Iterator[list[str]]:
    """For each one outside code and comments, the paths that it may mean, longest first."""
    if "@" not in text:
        return
    prose = re.sub(f"{_SPAN}|{_COMMENT}", " ", "\n".join(_outside_fences(text)))
    for quoted, bare in dict.fromkeys(re.findall(_MENTION, prose)):
        word = bare.replace("\\ ", " ")
        trimmed = re.split(r"#|\]\(", word)[0].rstrip(".,;:!?)]*_'\"。、")
        yield [quoted] if quoted else [word, trimmed]


def is_surely_a_path(word: str) -> bool:
    """Unlike `@scope/pkg`, `@app.route` or `@/components`, for which no file is missing."""
    return word.startswith(("./", "../", "~/")) or word.lower().endswith((".md", ".mdc", ".txt"))


def _outside_fences(text: str) -> Iterator[str]:
    opening = ""
    for line in text.split("\n"):
        fence = re.fullmatch(_FENCE, line)
        if opening:
            if fence and fence[1].startswith(opening) and not fence[2].strip():
                opening = ""
        elif fence and "`" not in fence[2]:
            opening = fence[1]
            yield ""
        else:
            yield line
