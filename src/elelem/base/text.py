"""Cutting, fencing and counting, for text that a person or a model will read."""

import re


def clip(text: str, limit: int) -> str:
    """At most `limit` characters: the start and the end, and how much was left out."""
    if len(text) <= limit:
        return text
    half = max(limit // 2, 1)
    return f"{text[:half]}\n[… {len(text) - 2 * half:,} characters left out …]\n{text[-half:]}"


def fenced(text: str) -> str:
    """The text in a code fence that nothing in it can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    lines = text if text[-1:] in ("", "\n") else f"{text}\n"
    return f"{fence}\n{lines}{fence}"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def both_ends(error: str, limit: int) -> str:
    """Mostly the end of a long error, since that is where a check gives its verdict."""
    return error if len(error) <= limit else f"{error[: limit // 4]} … {error[-limit * 2 // 3 :]}"
