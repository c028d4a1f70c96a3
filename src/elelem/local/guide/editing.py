"""Change files: the model picks a piece and writes it again, and the program checks the result."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from elelem.local.guide import pieces, plan, prompt, source, words
from elelem.local.guide.job import Job
from elelem.local.guide.journal import Question, Unfinished
from elelem.local.guide.merging import Unsound, merged, unfenced
from elelem.local.guide.pieces import Piece
from elelem.local.guide.plan import Step
from elelem.local.guide.project import stem
from elelem.proof.change.file_names import is_source, is_test_file

_ATTEMPTS, _FOLLOW_UPS = 3, 4
_NOTHING = "nothing"


class Editor:
    """Carries out steps as drafts, and saves them only once all are sound."""

    def __init__(self, job: Job, steps: Sequence[Step], failure: str = "") -> None:
        """`failure` is what a check says of the changes so far."""
        self._job, self._files, self._steps, self._failure = job, job.project.files, steps, failure
        self._request = " ".join([job.request.text, *(step.text for step in steps)])
        self._drafts: dict[Piece, list[str]] = {}
        self._raised: list[tuple[str, list[Piece]]] = []
        self._talk: tuple[str, ...] = ()

    async def run(self) -> None:
        places: dict[Piece, list[Step]] = {}
        for step in self._steps:
            places.setdefault(await self._place(step), []).append(step)
        for piece, steps in places.items():
            if sum(other.path == piece.path for other in places) > 1:
                self._talk = ()  # or the model runs the pieces together
            await self._rewrite(piece, steps, self._focus(steps))
        for _ in range(_FOLLOW_UPS):
            if not await self._follow_up():
                break
        changed = {path: self._assembled(path) for path in self._changed()}
        for path in changed:
            if names := self._undefined(path):
                raise Unfinished(f"my change to {path} uses {names[0]}, which is not defined")
        self._job.project.save(changed)
        self._job.done += [f"Changed {path}." for path in changed]

    def _focus(self, steps: Sequence[Step]) -> str:
        is_all = len(steps) == len(self._steps)
        return "" if is_all else f"Now only this: {'; '.join(map(str, steps))}. "

    async def _place(self, step: Step) -> Piece:
        job = self._job
        named = job.project.read(job.named(step), required=True)
        if self._failure:
            named = [*job.project.changed, *named]
        paths = [*named, *self._behind(named, step)] if named else job.likely(step)
        if job.request.check_fails or self._failure or step.verb == "fix":
            paths = [path for path in paths if not is_test_file(path)] or paths
        scored = job.ranked(step, paths)
        if not scored:
            raise Unfinished("I found no file to change")
        options = pieces.best(scored, 0.5)
        if step.verb == "add" and (end := self._after_the_functions(options[0].path, step)):
            return end
        for path in named[:3]:
            options += [piece for _, piece in scored if piece.path == path][:1]
        return await self._choose(options, self._focus([step]) + prompt.WHICH_PART) or options[0]

    def _after_the_functions(self, path: str, step: Step) -> Piece | None:
        """Where a new function goes in a long file, if the step relates it to no other."""
        lines, every = self._files[path], pieces.cut(path, self._files[path])
        relates = {*source.definitions("\n".join(lines))} & {*words.tokens(step.text)}
        if every[0].is_whole or relates or "function" not in step.text or not is_source(path):
            return None
        last = [piece for piece in every if source.definitions(piece.text)][-1:]
        if last and not last[0].within and last[0].lines[0].startswith(("def", "func", "export")):
            return last[0]
        return Piece(path, len(lines), ("",))

    def _behind(self, named: list[str], step: Step) -> list[str]:
        """A fault that shows in a program may be in a module that it imports."""
        if step.verb not in ("change", "fix") or not all(map(is_source, named)):
            return []
        lines = (line for path in named for line in self._files[path])
        imports = " ".join(line for line in lines if re.search(r"\b(import|require)\b", line))
        stems = set(re.findall(r"\w+", imports))
        return [p for p in self._job.project.paths if is_source(p) and stem(p) in stems][:6]

    async def _choose(self, options: list[Piece], order: str, *others: str) -> Piece | None:
        labelled = {piece.label: piece for piece in reversed(options)}
        if len(labelled) == 1 and not others:
            return options[0]
        shown = [self._current(piece).show(to_choose=True) for piece in labelled.values()]
        grammar = prompt.one_of([*labelled, *others])
        self._talk = talk = self._asking(shown, order)
        self._talk += (await self._job.journal.ask(Question(talk, grammar, max_tokens=100)),)
        return labelled.get(self._talk[-1])

    async def _rewrite(
        self, piece: Piece, steps: Sequence[Step], focus: str, *, optional: bool = False
    ) -> None:
        current, verbs = self._current(piece), {step.verb for step in steps}

        file = self._files[piece.path]
        heads = [p.lines[0] for p in pieces.cut(piece.path, file) if file.count(p.lines[0]) == 1]

        def judged(reply: str) -> list[str]:
            reason = self._focus(steps) or self._request
            lines = merged(current, _up_to_another(piece, unfenced(reply), heads), verbs, reason)
            if lines == list(current.lines) and not optional:
                raise Unsound("That changes nothing.")
            after = self._assembled(piece.path, {piece: lines})
            if error := source.new_syntax_error(piece.path, self._files[piece.path], after):
                raise Unsound(f"{error}.")
            if names := source.displaced(piece.path, self._files[piece.path], after):
                raise Unsound(f"That takes {names[0]} out of its class. Mind the indentation.")
            return lines

        if verbs == {"remove"} and _is_removed_whole(piece, steps[0]):
            without = self._assembled(piece.path, {piece: []})
            if not source.new_syntax_error(piece.path, self._files[piece.path], without):
                self._drafts[piece] = []
                return
        talk = self._asking(
            [*pieces.surroundings(piece, file), current.show()], focus + prompt.REWRITE
        )
        grammar = prompt.LONG_BLOCK if "```" in current.text else prompt.BLOCK
        question = Question(talk, grammar, max_tokens=400 + len(current.text) // 2)
        reply, self._drafts[piece] = await _write(self._job, question, judged, piece.path)
        self._talk = (*talk, reply)

    async def _follow_up(self) -> bool:
        """Where there is a sign that the work is half done, ask. Gives whether there was one."""
        ends = (end for end in self._loose_ends() if end[1] and end not in self._raised)
        sign, options = next(ends, ("", []))
        if not options:
            return False
        self._raised.append((sign, options))
        order = f"{sign} Which part must still change? If none, say {_NOTHING}."
        if piece := await self._choose(options, order, _NOTHING):
            await self._rewrite(piece, self._steps, f"{sign} ", optional=True)
        return True

    def _loose_ends(self) -> Iterator[tuple[str, list[Piece]]]:
        """Each sign that the work is half done, with the pieces where the rest may belong.

        A small model takes up most suggestions, so none is made without evidence.
        """
        job, changed, asked = self._job, self._changed(), self._job.request.text
        named, touched = job.project.named(asked), [*changed, *job.project.changed]
        every = [
            p for _, p in job.ranked(Step("", self._request), [*changed, *named, *self._files])
        ]
        others = [p for p in every if p not in self._drafts and (p.path in named or not named)]
        old = "\n".join(f"{piece.label}\n{piece.text}" for piece in self._drafts)
        new = "\n".join(line for lines in self._drafts.values() for line in lines)
        added = {*source.definitions(new)} - {*source.definitions(old)}

        for path in changed:
            for name in self._undefined(path):
                yield f"{path} lacks {name}.", pieces.cut(path, self._files[path])[:1]
        for path in named:
            if path not in touched and not is_test_file(path):
                yield f"{path} is not changed yet.", [p for p in others if p.path == path][:2]
        for name in sorted(added):
            exports = [p for p in others if p.path in changed and "module.exports = {" in p.text]
            yield f"{name} is not exported yet.", exports
        for token in [*words.literals(asked), *re.findall(r"\d+\.\d+\.\d+", old)]:
            word = words.whole(token)
            if len(token) > 2 and word.search(old) and not word.search(new):
                rest = [p for p in others if word.search(p.text) and not self._is_passed_over(p)]
                yield f"{token} is also here.", rest[:2] if len(rest) <= _FOLLOW_UPS else []
        planned = " ".join(step.text for step in self._steps)
        for token in words.tokens(asked):
            if token in planned and token.lower() not in f"{old} {new}".lower():
                key = re.compile(rf"(?im)^\W*(def |func |function )?{re.escape(token)}\W? *[=:(]")
                rest = [p for p in others if p.path in changed and key.search(p.text)]
                yield f"{token} is not changed yet.", rest[:2] if len(token) > 3 else []
        known = [*job.project.paths, new, *(row for p in touched for row in self._files.get(p, ()))]
        for token in words.literals(asked) if not added else ():
            if token in planned and token.lower() not in "\n".join(known).lower():
                yield f"The result does not have {token}.", every[:3]

    def _is_passed_over(self, piece: Piece) -> bool:
        """Whether the request singles out a changed piece by a word that this one's title lacks."""
        asked = words.terms(self._request)
        own = words.terms(piece.label) & asked
        return any(own < words.terms(changed.label) & asked for changed in self._drafts)

    def _asking(self, shown: list[str], order: str) -> tuple[str, ...]:
        if not self._talk:
            return (self._job.prompt([*shown, self._failure], order),)
        return *self._talk, "\n\n".join([*shown, f"Request: {self._job.request.text}\n{order}"])

    def _current(self, piece: Piece) -> Piece:
        return replace(piece, lines=tuple(self._drafts.get(piece) or piece.lines))

    def _changed(self) -> list[str]:
        changed = (piece.path for piece, new in self._drafts.items() if new != list(piece.lines))
        return list(dict.fromkeys(changed))

    def _assembled(self, path: str, trial: dict[Piece, list[str]] | None = None) -> list[str]:
        lines, drafts = list(self._files[path]), self._drafts | (trial or {})
        for piece in sorted(drafts, key=lambda piece: -piece.start):
            if piece.path == path:
                end = piece.end
                while not drafts[piece] and lines[end:] and not lines[end].strip():
                    end += 1
                lines[piece.start : end] = drafts[piece]
        return source.with_standard_imports(path, lines) if self._lacks(path, lines) else lines

    def _undefined(self, path: str) -> list[str]:
        return self._lacks(path, self._assembled(path))

    def _lacks(self, path: str, lines: list[str]) -> list[str]:
        return sorted(source.undefined(path, lines) - source.undefined(path, self._files[path]))


def _up_to_another(piece: Piece, lines: list[str], heads: list[str]) -> list[str]:
    """The model may go on to copy other pieces that it has seen, which would then be doubled."""
    foreign = {head.strip() for head in heads if re.search(r"\w", head)}
    foreign -= {line.strip() for line in piece.lines}
    at = next((n for n, line in enumerate(lines) if line.strip() in foreign), len(lines))
    if not at and lines:
        raise Unsound("Write only the lines that are shown last.")
    return lines[:at]


def _is_removed_whole(piece: Piece, step: Step) -> bool:
    """Asked to write nothing, the model writes the piece again."""
    names = source.definitions(piece.text.lstrip())
    if names[1:] and not pieces.margin(piece.lines[-1]):
        return False
    titles = names[:1] or re.findall(r"^(?:#+ |\[)?([\w .-]+)\]?$", piece.head)
    meant = [token.lower() for token in plan.object_of(step.text)]
    is_meant = any(meant == words.tokens(title.lower()) for title in titles)
    return is_meant and not piece.is_whole and len(piece.lines) > 1


def new_path(job: Job, step: Step) -> str | None:
    """The file that a step would create. A command or a message is never taken for one."""
    tokens, asked = words.tokens(step.text), words.tokens(job.request.text)
    names = [token for token in tokens if words.is_file_name(token)]
    if len(tokens) == 1 and tokens[0] in asked and posixpath.basename(tokens[0])[:1].isupper():
        names = tokens  # such as Makefile
    if not names or not (names[0] == tokens[0] or names[0] in asked):
        return None
    return next((token for token in asked if token.endswith(f"/{names[0]}")), names[0])


async def create(job: Job, step: Step, path: str) -> None:
    def judged(reply: str) -> list[str]:
        lines = source.with_standard_imports(path, unfenced(reply))
        if error := source.new_syntax_error(path, [], lines):
            raise Unsound(f"{error}.")
        if names := sorted(source.undefined(path, lines)):
            raise Unsound(f"{path} does not define or import {names[0]}.")
        return lines

    whole = Step("create", job.request.text)
    known = {name for name in words.literals(job.request.text) if not words.is_file_name(name)}
    paths = job.project.named(job.request.text)
    scored = job.ranked(whole, paths or (job.likely(whole) if known else ()))
    scored = [pair for pair in scored if paths or known & {*source.definitions(pair[1].text)}]
    shown = [piece.show() for piece in pieces.best(scored, 0.5)]
    asked = job.prompt(shown, f"Write the whole content of the new file {path}.")
    grammar = prompt.LONG_BLOCK if path.endswith(".md") else prompt.BLOCK
    _, lines = await _write(job, Question((asked,), grammar, max_tokens=900), judged, path)
    job.project.save({path: lines})
    job.done.append(f"Created {path}.")


async def _write(
    job: Job, question: Question, judged: Callable[[str], list[str]], path: str
) -> tuple[str, list[str]]:
    """Ask until a reply is sound. The model is not shown its failures, which it would copy."""
    *talk, asked = question.talk
    objection = ""
    for attempt in range(_ATTEMPTS):
        reply = await job.journal.ask(replace(question, talk=(*talk, asked), attempt=attempt))
        try:
            return reply, judged(reply)
        except Unsound as unsound:
            objection = str(unsound)
            asked = f"{question.talk[-1]}\nAn earlier try was refused: {objection}"
    raise Unfinished(f"I found no sound change to {path}. My last try was refused: {objection}")
