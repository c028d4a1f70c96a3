"""What went wrong before, and which of it a new task should hear about."""

import re
from collections.abc import Sequence

import msgspec

from elelem.delegates.records import VERSION

LESSON_LIMIT = 200
TASK_LIMIT, ERROR_LIMIT, FILE_LIMIT = 300, 600, 20
_IN_A_PROMPT = 3
_COMMON_WORDS = """
    about add after all also and any are but can change code create does each fail failing file fix
    for from function has have implement into its make new not now one pass please should src that
    the them then there these this test update use when where which with write
"""
_COMMON = frozenset(_COMMON_WORDS.split())


class Lesson(msgspec.Struct, frozen=True):
    time: str | float = ""
    agent: str = ""
    task: str = ""
    error: str = ""
    files: tuple[str, ...] = ()
    unauthorized: bool = False  # a refused key teaches nothing about the task


class Lessons(msgspec.Struct, frozen=True):
    version: int = VERSION
    lessons: tuple[Lesson, ...] = ()

    def plus(self, lesson: Lesson) -> "Lessons":
        return Lessons(lessons=(*self.lessons, lesson)[-LESSON_LIMIT:])


def relevant(task: str, lessons: Sequence[Lesson]) -> list[Lesson]:
    """The few that share most words with the task, the latest first among equals."""
    wanted = _words(task)
    scored: dict[tuple[str, str], tuple[float, int, Lesson]] = {}
    for age, lesson in enumerate(lessons[-LESSON_LIMIT:]):
        words = _words(" ".join((lesson.task, *lesson.files)))
        shared = len(wanted & words)
        # One word in common is chance, unless there are few words to have.
        if not lesson.unauthorized and shared and (shared > 1 or min(len(wanted), len(words)) <= 4):
            scored[lesson.task, lesson.error] = (shared / len(wanted | words), age, lesson)
    return [lesson for *_, lesson in sorted(scored.values(), reverse=True)[:_IN_A_PROMPT]]


def _words(text: str) -> set[str]:
    words = re.findall(r"[^\W_]{3,}", text[:20_000].lower())
    return {word.removesuffix("s") for word in words if word not in _COMMON} - _COMMON
