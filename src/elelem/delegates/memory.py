"""What a project remembers of its attempts."""

from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from elelem.base.text import both_ends
from elelem.delegates.lessons import ERROR_LIMIT, FILE_LIMIT, TASK_LIMIT, Lesson, Lessons
from elelem.delegates.records import RecordFile, now
from elelem.delegates.result import Result
from elelem.delegates.scrub import Scrubber
from elelem.delegates.stats import Record, Stats


class Memory:
    """With `foreign=False`, what this machine did not record itself is left out."""

    def __init__(
        self,
        root: Path,
        state_dir: Path,
        private: Path,
        scrubber: Scrubber,
        notice: Callable[[str], None],
    ) -> None:
        self._lessons = RecordFile(root, state_dir, private, "lessons.json", Lessons, notice)
        self._stats = RecordFile(root, state_dir, private, "stats.json", Stats, notice)
        self._scrubber = scrubber

    def lessons(self, *, foreign: bool) -> list[Lesson]:
        shared, own = self._lessons.read()
        ours = set(own.lessons)
        return [self._clean(lesson) for lesson in shared.lessons if foreign or lesson in ours]

    def stats(self, *, foreign: bool) -> dict[str, Record]:
        shared, own = self._stats.read()
        records = shared.agents if foreign else own.agents
        line = self._scrubber.line
        return {line(name, 80): record for name, record in records.items() if name in shared.agents}

    def record(self, task: str, result: Result) -> None:
        if result.outcome == "unmerged":  # the agent did its part, and has nothing to learn
            result = replace(result, outcome="succeeded")
        self._stats.update(lambda stats: stats.plus(result))
        if not result.ok:
            error = both_ends(result.error, ERROR_LIMIT)
            lesson = Lesson(now(), result.agent, task, error, result.files, result.unauthorized)
            self._lessons.update(lambda lessons: lessons.plus(self._clean(lesson)))

    def _clean(self, lesson: Lesson) -> Lesson:
        line = self._scrubber.line
        return Lesson(
            line(str(lesson.time), 40),
            line(lesson.agent, 80),
            line(lesson.task, TASK_LIMIT),
            line(lesson.error, ERROR_LIMIT),
            tuple(line(path, 200) for path in lesson.files[:FILE_LIMIT]),
            lesson.unauthorized,
        )
