"""What can go wrong with a program, from reading it to running it."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

Phase = Literal["parse", "check"]
_EXCERPT_WIDTH = 120


class Diagnostic(Struct, frozen=True):
    """One mistake in a program. Lines and columns count from 1."""

    file: str
    line: int
    column: int
    message: str
    source_line: str
    phase: Phase

    def __str__(self) -> str:
        start = max(0, self.column - _EXCERPT_WIDTH + 20)
        excerpt = self.source_line[start : start + _EXCERPT_WIDTH]
        before = _shown(excerpt[: self.column - 1 - start])
        return (
            f"{self.file}:{self.line}:{self.column}: {self.message}\n"
            f"  {_shown(excerpt)}\n  {' ' * _width(before)}^"
        )


def _shown(text: str) -> str:
    return "".join(c if c.isprintable() else "?" for c in text.expandtabs(4))


def _width(text: str) -> int:
    """In a terminal's cells."""
    from unicodedata import combining, east_asian_width

    return sum(2 if east_asian_width(c) in ("W", "F") else 1 for c in text if not combining(c))


class AgentLangError(Exception):
    """The base class of every error about an AgentLang program."""


class ProgramError(AgentLangError):
    """A program has mistakes, listed in source order in `diagnostics`."""

    def __init__(self, diagnostics: Sequence[Diagnostic]) -> None:
        super().__init__("\n".join(map(str, diagnostics)))
        self.diagnostics = tuple(diagnostics)


class InputError(AgentLangError):
    """There is no such pipeline, or the input does not fit its parameters."""


class ExecutionError(AgentLangError):
    """A failure while running, which a program's `try` can catch."""


class RecursionLimitError(ExecutionError):
    """Pipelines called each other too deeply."""


class HandlerTimeoutError(AgentLangError):
    """An attempt took longer than its `timeout` clause allows."""


class InvalidResultError(AgentLangError):
    """A handler returned a value that does not fit the task's result type."""


class Stopped(AgentLangError):
    """The whole run was stopped. No `try` catches this."""
