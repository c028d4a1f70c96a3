"""What every kind of step works with."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable

from elelem.local.guide import pieces, words
from elelem.local.guide.journal import Journal
from elelem.local.guide.pieces import Piece
from elelem.local.guide.plan import Step
from elelem.local.guide.project import MOST_ROWS, Project, is_called
from elelem.local.guide.request import UserRequest

_LISTED = 30


class Job:
    def __init__(self, request: UserRequest, journal: Journal) -> None:
        self.request, self.journal, self.project = request, journal, Project(journal)
        self.plan: list[Step] = []
        self.done: list[str] = []  # sentences for the reply
        self.created: list[str] = []
        self.copied: list[str] = []  # the originals, which later steps do not mean
        self.repaired: list[str] = []  # the files that a repair changed

    def prompt(self, shown: Iterable[str], order: str, instead: str = "") -> str:
        """The request comes last, where a small model heeds it best."""
        request = self.request
        asked = f"Request: {instead or request.text}\n{order}".rstrip()
        return "\n\n".join(filter(None, [request.background, request.earlier, *shown, asked]))

    def listing(self) -> str:
        named = self.project.named(self.request.text)
        paths = sorted(self.project.paths, key=lambda path: (path not in named, path.count("/")))
        more = f" and {len(paths) - _LISTED} more" if paths[_LISTED:] else ""
        return f"Files: {', '.join(paths[:_LISTED]) or 'none'}{more}"

    def tally(self, step: Step) -> str:
        """How many files of each kind there are, in the folder that the step names or in all."""
        paths = self.project.paths
        folders = (f"{token.rstrip('/')}/" for token in words.tokens(step.text))
        folder = next((f for f in folders if any(path.startswith(f) for path in paths)), "")
        kinds = Counter(posixpath.splitext(p)[1] or "other" for p in paths if p.startswith(folder))
        counts = ", ".join(f"{count} {kind} files" for kind, count in kinds.most_common(12))
        has = "has at least" if len(paths) >= MOST_ROWS else "has"
        return f"{folder or 'The project'} {has} {kinds.total()} files in all: {counts}."

    def named(self, step: Step) -> list[str]:
        """The user's files that are this step's, or else those that no other step claims."""
        named = [path for path in self.project.named(self.request.text) if path not in self.copied]

        def claimed(step: Step) -> list[str]:
            return [p for p in named if any(is_called(p, t) for t in words.tokens(step.text))]

        taken = {path for other in self.plan if other.verb == step.verb for path in claimed(other)}
        return claimed(step) or [path for path in named if path not in taken]

    def ranked(self, step: Step, paths: Iterable[str]) -> list[tuple[float, Piece]]:
        project = self.project
        found = [each for p in project.read(paths) for each in pieces.cut(p, project.files[p])]
        wanted = {term: w / 3 for term, w in words.weights(self.request.earlier).items()}
        for text, share in (self.request.text, 0.8 / len(self.plan) ** 3), (step.text, 1):
            if len({piece.path for piece in found}) == 1:  # then its name tells nothing
                text = text.replace(posixpath.basename(found[0].path), " ")
            if step.verb and step.verb not in step.text:  # or "Add" would point at add()
                text = re.sub(rf"(?i)\b{step.verb}\b(?!\()", " ", text)
            wanted |= {term: weight * share for term, weight in words.weights(text).items()}
        return pieces.ranked(found, wanted, {*re.findall(r"\w+", step.text)})

    def likely(self, step: Step) -> list[str]:
        referred_to = self.project.named(f"{self.request.earlier} {step.text}")
        return [*referred_to, *self.project.likely(f"{step.text} {self.request.text}")]
