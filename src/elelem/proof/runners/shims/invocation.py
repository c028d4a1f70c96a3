"""One `go test` or `cargo test` within the check: its folder, its reports and its repeats."""

import contextlib
import glob
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from .programs import silently

HOME = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
REPEATS = 4
MOST_REPEATED = 20
SPARE_SECONDS = 3.0  # for runs that the user did not ask for, or a fifth of the real run if more

Record = dict[str, Any]  # the fields of a ReportedTest, or of RunResults


class ShimCall:
    def __init__(self, folder: str) -> None:
        self.folder, self._began = folder, time.monotonic()
        self._runner = os.path.basename(folder).partition("-")[0] + " test"
        with open(f"{HOME}/request.json", encoding="utf-8") as file:
            request = json.load(file)
        self.root: str = request["root"]
        self.thorough: bool = request["thorough"]
        self.lines: dict[str, list[int]] = request["lines"]
        self._retries, self._repeat = request["retries"], set(request["repeat"])

    @classmethod
    def begin(cls, program: str) -> "ShimCall":
        os.mkdir(folder := f"{HOME}/{program}-run-{unique_name()}")
        return cls(folder)

    def launcher(self, role: str) -> list[str]:
        """The start of a command line that runs another shim of this invocation."""
        locale = "LC_CTYPE=" + os.environ.get("LC_CTYPE", "")
        return [sys.executable, "-I", "-S", HOME, role, locale, self.folder]

    def relative(self, path: str) -> str:
        return os.path.relpath(path, self.root)

    def spare_deadline(self) -> float:
        now = time.monotonic()
        return now + max(SPARE_SECONDS, (now - self._began) / 5)

    def files(self, suffix: str) -> list[str]:
        return sorted(glob.glob(f"{glob.escape(self.folder)}/*{suffix}"))

    def report(self, name: str, *, finished: bool = True, **fields: Any) -> None:
        """Write the RunResults called `name`, in place of any earlier."""
        fields |= {"runners": [self._runner], "unfinished": [] if finished else [self._runner]}
        with open(f"{self.folder}/{name}.part", "wb") as file:
            file.write(json.dumps(fields, ensure_ascii=False).encode(errors="replace"))
        os.replace(f"{self.folder}/{name}.part", f"{self.folder}/{name}.report")

    def leave_out(self, reason: str) -> None:
        with self.guarded(), open(f"{self.folder}/{unique_name()}.report", "w") as file:
            json.dump({"notes": [f"{self._runner} gave no results by test: {reason}."]}, file)

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        """A fault in gathering results, such as a full disk, must not change how the check ends."""
        try:
            yield
        except Exception as error:
            note = f"Results from {self._runner} may be missing: {error!r}."
            with contextlib.suppress(OSError), open(f"{self.folder}/fault.report", "w") as file:
                json.dump({"notes": [note]}, file)

    def is_worth_repeating(self, test: Record) -> bool:
        is_watched = test["outcome"] == "passed" and test["id"] in self._repeat
        return bool(self._retries and (is_watched or test["outcome"] == "failed"))

    def plan_repeat(self, name: str, argv: list[str], tests: list[Record], about: Record) -> None:
        """`argv` runs these tests of the report `name` again, once the real run is over."""
        plan = {"report": name, "argv": argv, "cwd": os.getcwd(), "env": dict(os.environ)}
        plan |= {"first": {test["id"]: test["outcome"] for test in tests}, "about": about}
        with open(f"{self.folder}/{name}-{unique_name()}.plan", "w") as file:
            json.dump(plan, file)

    def repeat(self, read: Callable[[Record, int, str], list[Record]]) -> None:
        """Carry out the plans in turn. `read` gives the tests for `about`, a status and output."""
        deadline = self.spare_deadline()
        # A repeat that has begun may finish and clean up. Only one that hangs is killed.
        patience = 2 * (time.monotonic() - self._began) + SPARE_SECONDS
        plans = [_load(path) for path in self.files(".plan")]
        plans.sort(key=lambda plan: (self._repeat.isdisjoint(plan["first"]), *plan["first"]))
        plans = plans[:MOST_REPEATED]
        seen: dict[tuple[str, str], set[str]] = {}
        for plan in plans * REPEATS:
            if all(_is_flaky(plan, id, seen) for id in plan["first"]):
                continue
            if time.monotonic() > deadline:
                break
            status, output = silently(plan["argv"], patience, plan["cwd"], plan["env"])
            for test in read(plan["about"], status, output) if status is not None else ():
                seen.setdefault((plan["report"], test["id"]), set()).add(test["outcome"])
        for plan in plans:
            if flaky := {id for id in plan["first"] if _is_flaky(plan, id, seen)}:
                results = _load(f"{self.folder}/{plan['report']}.report")
                for test in results["tests"]:
                    test["outcome"] = "flaky" if test["id"] in flaky else test["outcome"]
                self.report(plan["report"], finished=not results["unfinished"], **results)


def unique_name() -> str:
    """Later names sort after earlier ones."""
    return f"{time.time_ns()}-{os.getpid()}"


def read_text(path: str) -> str:
    """Empty if there is no such regular file."""
    with contextlib.suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return os.fsdecode(file.read())
    return ""


def summary(lines: list[str]) -> str:
    return "\n".join([line.strip() for line in lines if line.strip()][:3])[:400]


def _is_flaky(plan: Record, id: str, seen: dict[tuple[str, str], set[str]]) -> bool:
    """A pass that never comes back may have needed the tests before it, and is no flake."""
    outcomes = seen.get((plan["report"], id), set())
    has_failed = plan["first"][id] == "failed" or "failed" in outcomes
    return "flaky" in outcomes or (has_failed and "passed" in outcomes)


def _load(path: str) -> Record:
    with open(path, encoding="utf-8") as file:
        loaded: Record = json.load(file)
    return loaded
