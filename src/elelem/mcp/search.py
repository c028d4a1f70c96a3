"""Finding tools by keyword, when there are too many to put in the prompt."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Collection

from elelem.engine.tools import Tool

_NAME_WEIGHT = 3


def best(query: str, tools: Collection[Tool], limit: int) -> list[Tool]:
    """Tools that the query names exactly, or else those that share its rarest words."""
    named = set(re.findall(r"[\w-]+", query.lower()))
    if exact := [tool for tool in tools if tool.name.lower() in named]:
        return exact[:limit]
    wanted = _words(query)
    matches = [(tool, _words(tool.name), _words(tool.description) & wanted) for tool in tools]
    seen = Counter(word for _, name, text in matches for word in (name & wanted) | text)
    rarity = {word: math.log(1 + len(tools) / count) for word, count in seen.items()}
    scored = [
        (
            _NAME_WEIGHT * math.fsum(rarity[word] for word in name & wanted)
            + math.fsum(rarity[word] for word in text),
            -len(name),
            tool,
        )
        for tool, name, text in matches
    ]
    scored.sort(key=lambda each: each[:2], reverse=True)
    return [tool for score, _, tool in scored[:limit] if score]


def _words(text: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()
    return {re.sub(r"(?<=...)(ies|es|[esy])$", "", word) for word in re.findall(r"[^\W_]+", spaced)}
