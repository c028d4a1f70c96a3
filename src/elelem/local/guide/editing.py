"""Change files: the model picks a piece and writes it again, and the program checks the result."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from elelem.local.guide import pieces, plan, prompt, source, words
from elelem.local.guide.job import Job
from elelem.local.guide.journal import Question, Unfinished
from elelem.local.guide.merging import Unsound, merged, unfenced
from elelem.local.guide.pieces import Piece
from elelem.local.guide.plan import Step
from elelem.local.guide.project import stem
from elelem.proof.change.file_names import (
    is_named_as_a_check,
    is_source,
    is_stored_output,
    is_test_file,
)

_ATTEMPTS, _FOLLOW_UPS = 3, 4
_NOTHING = "nothing"
# These read the model's own steps, which are in English whatever the request's language.
_EDGE = re.compile(r"\b(?:(top|beginning|start)|end|bottom) of (?:the file|\S+\.\w+$|README)")
_EVERYWHERE = re.compile(r"\b(all|every|each|everywhere)\b")


class Editor:
    """Carries out steps as drafts, and saves them only once all are sound."""

    def __init__(
        self, job: Job, steps: Sequence[Step], failure: str = "", ruled_out: Sequence[Piece] = ()
    ) -> None:
        """`failure` is what a check says of the project as it is."""
        self._ruled_out = ruled_out
        self._job, self._files, self._steps, self._failure = job, job.project.files, steps, failure
        self._request = " ".join([job.request.text, *(step.text for step in steps)])
        self._drafts: dict[Piece, list[str]] = {}
        self._doubted: list[Piece] = []  # the model chose them, against the ranking
        self._asked_about: list[tuple[str, list[Piece]]] = []
        self._talk: tuple[str, ...] = ()

    async def run(self) -> list[Piece]:
        """Gives the pieces that were written again."""
        places: dict[Piece, list[Step]] = {}
        fallbacks: dict[Piece, list[Piece]] = {}
        for step in self._steps:
            first, *rest = await self._places(step)
            places.setdefault(first, []).append(step)
            fallbacks[first] = rest
        for piece, steps in places.items():
            if is_one_of_several := sum(other.path == piece.path for other in places) > 1:
                self._talk = ()  # or the model runs the pieces together
            try:
                alone = is_one_of_several and self._say_it_all(steps)
                await self._rewrite(piece, steps, self._focus(steps), alone=alone)
            except Unfinished:
                if not await self._try_otherwise(piece, steps, fallbacks[piece]):
                    raise
        if len(self._steps) == 1 and _EVERYWHERE.search(self._steps[0].text):
            self._repeat()
        for _ in range(0 if self._failure else _FOLLOW_UPS):
            if not await self._follow_up():
                break
        changed = {path: self._assembled(path) for path in self._changed()}
        for path in changed:
            if names := self._undefined(path):
                raise Unfinished(f"my change to {path} uses {names[0]}, which is not defined")
        changed = {p: source.with_constants_hoisted(p, self._files[p], changed[p]) for p in changed}
        self._job.project.save(changed)
        self._job.done += [f"Changed {path}." for path in changed]
        return list(self._drafts)

    async def _try_otherwise(self, piece: Piece, steps: list[Step], rest: list[Piece]) -> bool:
        """When no rewrite is sound, a line may be picked to go, or the place was wrong."""
        self._talk, before = (), dict(self._drafts)
        if {step.verb for step in steps} == {"remove"}:
            current = self._current(piece)
            rows = [line.strip() for line in current.lines]
            talk = self._asking([current.show()], f"Which line must go? If none, say {_NOTHING}.")
            grammar = prompt.one_of([*filter(None, rows), _NOTHING])
            if (row := await self._job.journal.ask(Question(talk, grammar, 100))) in rows:
                lines = [line for n, line in enumerate(current.lines) if n != rows.index(row)]
                after = self._assembled(piece.path, {piece: lines})
                if not source.new_syntax_error(piece.path, self._files[piece.path], after):
                    self._drafts[piece] = lines
                    return True
        for other in rest[:1]:
            with suppress(Unfinished):
                await self._rewrite(other, steps, self._focus(steps), optional=True)
            return self._drafts.get(other, [*other.lines]) != before.get(other, [*other.lines])
        return False

    def _repeat(self) -> None:
        """A line of a settings file that was changed in one piece is changed in the others."""
        for piece, draft in list(self._drafts.items()):
            if is_source(piece.path) or len(draft) != len(piece.lines):
                continue
            swaps = {old: new for old, new in zip(piece.lines, draft, strict=True) if old != new}
            for other in pieces.cut(piece.path, self._files[piece.path]):
                if other not in self._drafts and swaps.keys() & {*other.lines} - {""}:
                    self._drafts[other] = [swaps.get(line, line) for line in other.lines]

    def _say_it_all(self, steps: Sequence[Step]) -> bool:
        """Whether these can stand for the request, whose other parts would leak into the piece."""
        planned = " ".join(step.text for step in self._job.plan)
        is_kept = all(token in planned for token in words.literals(self._job.request.text))
        return is_kept and all(step.verb in ("change", "remove") for step in steps)

    def _focus(self, steps: Sequence[Step]) -> str:
        is_all = len(steps) == len(self._steps)
        return "" if is_all else f"Now only this: {'; '.join(map(str, steps))}. "

    async def _places(self, step: Step) -> list[Piece]:
        """The model's choice, and then the other likely ones."""
        job = self._job
        named = job.project.read(job.named(step), required=True)
        paths = [*named, *self._behind(named, step)] if named else job.likely(step)
        if self._failure:
            named = [*job.project.changed, *named]
            blamed = [path for path in job.project.paths if path in self._failure]
            paths = [*named, *blamed[:4], *paths, *job.likely(step)]
            paths = [p for p in paths if not (is_named_as_a_check(p) or is_stored_output(p))]
        elif job.request.check_fails or step.verb == "fix":
            paths = [path for path in paths if not is_test_file(path)] or paths
        elif not re.search(r"(?i)test|check|spec", step.text):
            paths = [p for p in paths if p in named or not is_named_as_a_check(p)] or paths
        scored = [pair for pair in job.ranked(step, paths) if pair[1] not in self._ruled_out]
        if not scored:
            raise Unfinished("I found no file to change")
        if step.verb == "fix" and (broken := self._at_a_syntax_error(scored)):
            return [broken]
        options = pieces.best(scored, 0 if self._failure else 0.5)
        if step.verb == "add" and (end := self._at_an_edge(*scored[0], step)):
            return [end]
        for path in named[:3]:
            options += [piece for _, piece in scored if piece.path == path][:1]
        chosen = await self._choose(options, self._focus([step]) + prompt.WHICH_PART) or options[0]
        if chosen.path not in (options[0].path, *named) and step.verb == "change":
            self._doubted.append(chosen)
        return [chosen, *(piece for piece in options if piece != chosen)]

    def _at_a_syntax_error(self, scored: list[tuple[float, Piece]]) -> Piece | None:
        for path in dict.fromkeys(piece.path for _, piece in scored if not is_source(piece.path)):
            error = source.new_syntax_error(path, [], self._files[path])
            if at := re.search(r"at line (\d+)", error):
                self._failure = f"{error.replace(' now has ', ' has ')}."
                above = (p for _, p in scored if p.path == path and p.start < int(at[1]))
                return max(above, key=lambda piece: piece.start, default=None)
        return None

    def _at_an_edge(self, score: float, likeliest: Piece, step: Step) -> Piece | None:
        """Where something new goes in a long file, if the step relates it to nothing there."""
        path = likeliest.path
        lines, every = self._files[path], pieces.cut(path, self._files[path])
        if every[0].is_whole:
            return None
        if pieces.is_table(path):
            return Piece(path, max(len(lines) - 3, 0), tuple(lines[-3:]))
        head = plan.head_of(step.text)
        if edge := _EDGE.search(step.text):
            return every[0 if edge[1] else -1]
        if not is_source(path):
            is_section = pieces.is_prose(path) and "section" in head
            titled = words.terms(likeliest.label.removeprefix(path)) & words.terms(step.text)
            is_apart = not score or (is_section and not any(len(t) > 4 for t in titled))
            return every[-1] if is_apart else None
        relates = {*source.definitions("\n".join(lines))} & {*words.tokens(step.text)}
        if "constant" in head:
            return next((p for p in reversed(every) if re.match(r"[A-Z_]+ ?=", p.lines[-1])), None)
        if relates or not re.search(r"\b(function|class)\b", head):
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
        self,
        piece: Piece,
        steps: Sequence[Step],
        focus: str,
        *,
        optional: bool = False,
        alone: bool = False,
    ) -> None:
        current, verbs = self._current(piece), {step.verb for step in steps}
        may_be_done = piece.path in self._job.project.changed and not self._failure
        elsewhere = {
            name: other.path
            for other, draft in self._drafts.items()
            for name in _functions(draft) - _functions(other.lines)
            if other != piece
        }
        file = self._files[piece.path]
        heads = [p.lines[0] for p in pieces.cut(piece.path, file) if file.count(p.lines[0]) == 1]

        def judged(reply: str) -> list[str]:
            reason = self._focus(steps) or self._request
            lines = merged(current, _up_to_another(piece, unfenced(reply), heads), verbs, reason)
            after = self._assembled(piece.path, {piece: lines})
            if after == self._assembled(piece.path) and verbs == {"remove"}:
                lines = _without_the_one_written(current, unfenced(reply))
                after = self._assembled(piece.path, {piece: lines})
            if after == self._assembled(piece.path) and not (optional or may_be_done):
                raise Unsound("That changes nothing.")
            if error := source.new_syntax_error(piece.path, self._files[piece.path], after):
                raise Unsound(f"{error}.")
            if names := source.displaced(piece.path, self._files[piece.path], after):
                raise Unsound(f"That takes {names[0]} out of its class. Mind the indentation.")
            for name in sorted((_functions(lines) - _functions(piece.lines)) & elsewhere.keys()):
                raise Unsound(f"{name} is in {elsewhere[name]} already. Use that one.")
            return lines

        if verbs == {"fix"} and piece.path.endswith(".json"):
            whole = Piece(piece.path, 0, tuple(file))
            mended = source.completed(piece.path, file, {})
            if mended != file and not source.new_syntax_error(piece.path, [], mended):
                self._drafts[whole] = mended
                return
        if verbs == {"remove"} and _is_removed_whole(piece, steps[0]):
            without = self._assembled(piece.path, {piece: []})
            if not source.new_syntax_error(piece.path, self._files[piece.path], without):
                self._drafts[piece] = []
                return
        shown = [
            *self._facts_for(piece, steps[0]),
            *pieces.surroundings(piece, file),
            current.show(),
        ]
        talk = self._asking(shown, focus + prompt.REWRITE)
        if alone:
            talk = (self._job.prompt(shown, prompt.REWRITE, "; ".join(map(str, steps))),)
        grammar = prompt.LONG_BLOCK if "```" in current.text else prompt.BLOCK
        question = Question(talk, grammar, max_tokens=400 + len(current.text) // 2)
        tries = 1 if piece in self._doubted else _ATTEMPTS
        reply, self._drafts[piece] = await write(self._job, question, judged, piece.path, tries)
        self._talk = (*talk, reply)

    def _facts_for(self, piece: Piece, step: Step) -> list[str]:
        """Prose that is to change, with no new value given, may have to agree with the code."""
        job = self._job
        given = [t for t in words.literals(job.request.text) if not job.project.named(t)]
        if given or step.verb != "change" or not pieces.is_prose(piece.path):
            return []
        about = Step("change", " ".join([step.text, *words.literals(piece.text)[:8]]))
        paths = [path for path in job.likely(about) if not pieces.is_prose(path)]
        return [other.show() for score, other in job.ranked(about, paths)[:1] if score]

    async def _follow_up(self) -> bool:
        """Where there is a sign that the work is half done, ask. Gives whether there was one."""
        ends = (end for end in self._loose_ends() if end[1] and end not in self._asked_about)
        sign, options = next(ends, ("", []))
        if not options:
            return False
        self._asked_about.append((sign, options))
        order = f"{sign} Which part must still change? If none, say {_NOTHING}."
        if piece := await self._choose(options, order, _NOTHING):
            await self._rewrite(piece, self._steps, f"{sign} ", optional=True)
        return True

    def _loose_ends(self) -> Iterator[tuple[str, list[Piece]]]:
        """Each sign that the work is half done, with the pieces where the rest may belong.

        A small model takes up most suggestions, so none is made without evidence.
        """
        job, changed, asked = self._job, self._changed(), self._job.request.text
        named, touched = job.project.named(asked), [*changed, *job.project.changed, *job.copied]
        every = [
            p for _, p in job.ranked(Step("", self._request), [*changed, *named, *self._files])
        ]
        others = [p for p in every if p not in self._drafts and (p.path in named or not named)]
        others = [p for p in others if p.path not in job.copied]
        old = "\n".join(f"{piece.label}\n{piece.text}" for piece in self._drafts)
        new = "\n".join(line for lines in self._drafts.values() for line in lines)
        added = {*source.definitions(new)} - {*source.definitions(old)}

        for path in changed:
            for name in self._undefined(path):
                yield f"{path} lacks {name}.", pieces.cut(path, self._files[path])[:1]
        for path in named:
            if path not in touched and not is_test_file(path):
                yield f"{path} is not changed yet.", [p for p in others if p.path == path][:2]
        for name, was in source.arities(old).items():
            if source.arities(new).get(name, was) != was:
                call = re.compile(rf"(?<!def )(?<!func )(?<!function )\b{name}\(")
                users = job.ranked(Step("", name), job.project.containing(name))
                for _, user in users:
                    calls = {*filter(call.search, user.lines)} & {*self._current(user).lines}
                    yield f"{name}() has other parameters now.", [user] if calls else []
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
        has_new_number = {*re.findall(r"\d+", new)} - {*re.findall(r"\d+", old)}
        for token in words.literals(asked) if not added else ():
            is_converted = token.isdigit() and has_new_number and len(self._steps) == 1
            name = token if token[0].isdigit() else token.rpartition(".")[2]  # of Class.method
            is_there = name.lower() in "\n".join([*known, old]).lower()
            if token in planned and not (is_there or is_converted):
                yield f"The result does not have {token}.", every[:2]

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
        is_json = path.endswith(".json") and lines != self._files[path]
        if not (is_json or self._lacks(path, lines)):
            return lines
        others = {p: [*rows] for p, rows in self._files.items()}
        for piece, draft in drafts.items():
            others[piece.path] += draft
        return source.completed(path, lines, others)

    def _undefined(self, path: str) -> list[str]:
        return self._lacks(path, self._assembled(path))

    def _lacks(self, path: str, lines: list[str]) -> list[str]:
        return sorted(source.undefined(path, lines) - source.undefined(path, self._files[path]))


def _without_the_one_written(piece: Piece, written: list[str]) -> list[str]:
    """Asked to remove a line, the model may write just that line."""
    is_one = len(written) == 1 and len(piece.lines) > 2
    return [line for line in piece.lines if not (is_one and line.strip() == written[0].strip())]


def _functions(lines: Sequence[str]) -> set[str]:
    return {*source.definitions("\n".join(filter(pieces.FUNCTION.match, lines)))}


def _up_to_another(piece: Piece, lines: list[str], heads: list[str]) -> list[str]:
    """The model may go on to copy other pieces that it has seen, which would then be doubled."""
    while lines and pieces.brief(lines[0]) in piece.within:
        lines = lines[1:]  # the class or the section that the title names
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
    if not is_source(piece.path) and meant[1:] and meant[-1][:5] not in words.terms(piece.text):
        titles += [f"{title} {meant[-1]}" for title in titles]  # such as "cache service"
    is_meant = any(meant == words.tokens(title.lower()) for title in titles)
    return is_meant and not piece.is_whole and len(piece.lines) > 1


async def write(
    job: Job,
    question: Question,
    judged: Callable[[str], list[str]],
    path: str,
    tries: int = _ATTEMPTS,
) -> tuple[str, list[str]]:
    """Ask until a reply is sound. The model is not shown its failures, which it would copy."""
    *talk, asked = question.talk
    objection = ""
    for attempt in range(tries):
        reply = await job.journal.ask(replace(question, talk=(*talk, asked), attempt=attempt))
        try:
            return reply, judged(reply)
        except Unsound as unsound:
            objection = str(unsound)
            asked = f"{question.talk[-1]}\nAn earlier try was refused: {objection}"
    raise Unfinished(f"I found no sound change to {path}. My last try was refused: {objection}")
