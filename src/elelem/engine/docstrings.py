"""Take the parameters' descriptions out of a Google, NumPy or Sphinx docstring.

`docstring_parser` reads the entries. Given a whole docstring it would drop the sections that it
does not know, and join a closing paragraph to the last entry. So it gets only the sections of
parameters, and all other text stays as it was written, but for what is returned or raised.
"""

import re

from docstring_parser import DocstringStyle, ParseError, parse

_PARAMETERS = r"(?:Keyword |Other )?(?:Args|Arguments|Parameters|Params)"
_OUTCOMES = r"(?:Returns|Yields|Raises)"
_INDENTED = r"(?:\n\s*?^[ \t]+\S.*)"  # one more line of a block, after any blank lines
_UNDERLINE = r"[ \t]*\n-{3,}[ \t]*$"
_NOT_A_TITLE = r"(?!.*\n-{3,})"
_NAMES = r"\*{0,2}\w+(?:, *\*{0,2}\w+)*"
_NUMPY_ENTRY = rf"{_NAMES}(?:(?: :.*)?${_INDENTED}*|: *\S.*{_INDENTED}+)"

_SECTION = re.compile(
    rf"""
    ^(?:
        (?-x:{_PARAMETERS}):[ \t]*(?P<google>{_INDENTED}+)
      | (?-x:{_PARAMETERS}){_UNDERLINE}(?P<numpy>(?:\n+{_NOT_A_TITLE}(?-x:{_NUMPY_ENTRY}))+)
      | :(?:param|parameter|arg|argument|key|keyword)\ (?:[^:\n]*\ )?(?P<sphinx>\w+:.*{_INDENTED}*)
      | {_OUTCOMES}:[ \t]*{_INDENTED}+
      | {_OUTCOMES}{_UNDERLINE}\n+.*{_INDENTED}*(?:\n{_NOT_A_TITLE}\S.*{_INDENTED}*)*
      | :(?:type|returns?|rtype|yields?|raises?)\b[^:\n]*:.*{_INDENTED}*
    )\n*
    """,
    re.MULTILINE | re.VERBOSE,
)
# For each group of that pattern: the style, and the heading by which the parser knows it.
_STYLES = {
    "google": (DocstringStyle.GOOGLE, "\nArgs:"),
    "numpy": (DocstringStyle.NUMPYDOC, "\nParameters\n----------"),
    "sphinx": (DocstringStyle.REST, "\n:param "),
}


def split_docstring(text: str) -> tuple[str, dict[str, str]]:
    """What describes the function, and what describes each of its parameters."""
    parameters: dict[str, str] = {}

    def take(section: re.Match[str]) -> str:
        if section.lastgroup is None:
            return ""
        style, heading = _STYLES[section.lastgroup]
        try:
            entries = parse(heading + section[section.lastgroup], style).params
        except ParseError:
            return section[0]  # the model can still read what the parser cannot
        for entry in entries:
            for name in entry.arg_name.split(","):
                if entry.description:
                    parameters[name.strip()] = " ".join(entry.description.split())
        return ""

    return _SECTION.sub(take, text).strip(), parameters
