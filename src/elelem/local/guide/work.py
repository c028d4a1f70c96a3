"""One turn from its plan to its reply: the model decides, and the program carries out."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from typing import NoReturn

from elelem.base.text import both_ends
from elelem.engine.driver import ToolSpec
from elelem.engine.messages import Message
from elelem.host.recovery.endings import UNFINISHED
from elelem.local.guide import (
    commands,
    creating,
    moving,
    pieces,
    plan,
    prompt,
    relocating,
    renaming,
    words,
)
from elelem.local.guide.editing import Editor
from elelem.local.guide.job import Job
from elelem.local.guide.journal import Question, ToolUse, Unfinished
from elelem.local.guide.pieces import Piece
from elelem.local.guide.plan import EDITS, Step
from elelem.local.guide.project import stem
from elelem.proof.change.file_names import is_source

_MOST_TOOL_CALLS, _MOST_PLACES = 6, 3


class Work:
    def __init__(self, job: Job, tools: Sequence[ToolSpec]) -> None:
        """`tools` are those of plugins and MCP servers."""
        self._job, self._tools = job, tools
        self._seen: list[str] = []  # what the reply is to draw on
        self._must_answer = self._has_repaired = self._has_revised_own_change = self._has_moved = (
            False
        )
        self._has_run = False

    async def run(self) -> NoReturn:
        """Ends by raising `RoundOver`."""
        journal, objection = self._job.journal, None
        try:
            self._job.plan = await plan.make(journal, self._job.request, self._tools)
            await self._carry_out(self._job.plan)
            while True:
                if objection := journal.objection():
                    await self._mend(*objection)
                journal.reply(self._reply())
        except Unfinished as why:
            text = " ".join([f"{UNFINISHED}: {str(why).rstrip('.')}.", *self._job.done])
        while True:
            journal.objection()
            journal.reply(text)

    def _reply(self) -> str | Question:
        job = self._job
        if self._must_answer:
            return Question(
                (job.prompt(dict.fromkeys([*job.done, *self._seen]), prompt.ANSWER),),
                prompt.REPLY,
                max_tokens=400,
            )
        return "\n".join(dict.fromkeys(job.done))

    async def _carry_out(self, steps: list[Step]) -> None:
        if self._job.request.check_fails and (fix := next(filter(_may_be_a_fix, steps), None)):
            await self._repair()
            steps = [step for step in steps if step != fix and not self._restates_the_fix(step)]
        elif any(step.verb == "fix" for step in steps):
            steps = [step for step in steps if step.verb != "run"]  # a fix runs what it mends
        for is_edit, group in groupby(steps, lambda step: step.verb in EDITS):
            if is_edit:
                await self._edit(list(group))
            else:
                for step in group:
                    await self._take(step)

    def _restates_the_fix(self, step: Step) -> bool:
        """Unless it names a file that the repair left alone, a change would only be made twice."""
        if step.verb == "change":
            return {*self._job.named(step)} <= {*self._job.repaired}
        return step.verb in ("fix", "run")

    async def _take(self, step: Step) -> None:
        job = self._job
        match step.verb:
            case "answer":
                await self._look_up(step)
            case "run":
                ran = await commands.choose_and_run(job, step)
                if ran.could_not_start or ran.was_refused_a_change:
                    raise ran.failure()
                self._seen.append(str(ran))
                self._has_run = True
                if ran.only_made_a_change:
                    job.done.append(f"Ran `{ran.command}`.")
                    return
            case "fix":
                await self._fix(step)
            case "rename" | "move":
                await self._move(step)
            case "copy":
                await self._copy(step)
            case "delete":
                await self._delete(step)
            case "create":
                await self._create(step)
            case "use":
                self._use(step.text)
        self._must_answer |= step.verb in ("answer", "run")

    async def _look_up(self, step: Step) -> None:
        job = self._job
        if self._has_run:
            return  # it asks about a command's output
        named = job.project.read(job.named(step), required=True)
        scored = job.ranked(step, named or job.likely(step))
        if not named and not (scored and scored[0][0]):
            scored = sorted(scored, key=lambda pair: stem(pair[1].path).upper() != "README")[:2]
        shown = sorted(pieces.best(scored, 0.3), key=lambda piece: (piece.path, piece.start))
        partly = dict.fromkeys(p.path for p in shown if p.path in named and not p.is_whole)
        seen = [*([] if named else [job.listing()]), *(piece.show() for piece in shown)]
        seen += [pieces.outline(path, job.project.files[path]) for path in partly]
        if plan.counts_files(step) and not named:  # the model cannot count
            seen = [job.tally(step)]
        elif any(map(pieces.is_table, partly)):
            ran = await commands.choose_and_run(job, step)
            seen = seen if ran.failed or ran.is_silent else [str(ran)]
        self._seen += seen

    async def _edit(self, steps: list[Step]) -> None:
        job, edits = self._job, []
        for step in steps:
            if self._has_moved and await self._only_follows_the_move(step):
                continue
            named = job.named(step)
            if named and {*named} <= {*job.created}:
                continue  # it was written with the whole request in view
            if step.verb == "remove" and named and plan.object_of(step.text) == named:
                await self._delete(step)
            elif step.verb != "remove" and (path := await creating.path_to_add(job, step)):
                await creating.create(job, path)
            else:
                edits.append(step)
        if edits:
            await Editor(job, edits).run()

    async def _only_follows_the_move(self, step: Step) -> bool:
        job = self._job
        named = job.named(step)
        is_told = all(pieces.is_prose(path) and path in job.project.changed for path in named)
        if named and is_told and step.verb == "change":
            return True
        return await plan.only_follows_a_move(job.journal, step)

    async def _create(self, step: Step) -> None:
        job = self._job
        path = await creating.path_to_create(job, step)
        if not (words.is_file_name(path) or words.is_of_a_known_kind(path)):
            await self._by_command(step)
        elif path in job.created:
            return
        elif path in job.project.paths or job.project.read([path]):
            await Editor(job, [Step("add", step.text)]).run()
        else:
            await creating.create(job, path, is_empty=plan.wants_it_empty(step))

    async def _copy(self, step: Step) -> None:
        job = self._job
        old, new = plan.old_and_new(step, job.request) or ("", "")
        if len(files := job.project.named(old)) == 1 and words.is_file_name(new):
            moving.copy_file(job, files[0], new)
        elif self._is_about_files(plan.object_of(plan.head_of(step.text))):
            await self._by_command(step)
        else:
            await Editor(job, [Step("change", str(step))]).run()

    def _is_about_files(self, tokens: list[str]) -> bool:
        """Whether any of them is a file's name, a folder's, or an ending."""
        paths = self._job.project.paths
        return any(
            f"/{token.strip('/')}/" in f"/{path}/" or path.endswith(f".{token.lstrip('.')}")
            for token in tokens
            for path in paths
        )

    async def _fix(self, step: Step) -> None:
        if self._has_repaired:
            return
        ran = await commands.failing(self._job, step)
        if ran and ran.failed and (commands.is_about_tests(step) or not ran.could_not_start):
            is_data = commands.meets_broken_data(self._job, ran)
            await (self._edit_until_it_passes if is_data else self._repair)(ran.command)
        elif not commands.is_about_tests(step):  # then it is a fault that the request describes
            await Editor(self._job, [step]).run()
            if ran and not ran.failed:
                commands.must_run(self._job, ran.command)
        elif not ran:
            raise Unfinished("I could not tell how the tests are run; give the command as --check")
        else:
            raise Unfinished(f"`{ran.command}` passes, so I found nothing to fix")

    async def _move(self, step: Step) -> None:
        job = self._job
        if not (sides := plan.old_and_new(step, job.request)):
            is_files = self._is_about_files(plan.object_of(plan.head_of(step.text)))
            await (self._by_command(step) if is_files else self._reword(step))
            return
        old, new = sides
        is_path = words.is_file_name(old) or old in job.project.paths or step.verb == "move"
        files = job.project.named(old) if is_path else []
        is_to_a_file = words.is_of_a_known_kind(new) or bool(files and words.is_file_name(new))
        if is_to_a_file and (name := relocating.definition_meant(job, step, files)):
            old, files = name, []
        if len(files) == 1:
            moving.move_file(job, files[0], new, is_rename=step.verb == "rename")
        elif is_source(new) and not words.is_file_name(old):
            target = next(iter(job.project.named(new)), new)
            relocating.move_definition(job, old, target)
        elif files or (step.verb == "move" and self._is_about_files([old])):
            await self._by_command(step)
        elif moving.is_a_folder(job, old):
            moving.rename_folder(job, old.rstrip("/"), new.rstrip("/"))
        elif step.verb == "move" or not renaming.rename(job, old, new):
            await self._reword(step)
            return
        self._has_moved = True

    async def _reword(self, step: Step) -> None:
        """What the model called a rename or a move is an ordinary change."""
        await Editor(self._job, [Step("change", step.text)]).run()

    async def _delete(self, step: Step) -> None:
        job = self._job
        named = job.project.named(job.request.text)
        paths = [path for path in job.project.named(step.text) if path in named]
        is_many = "*" in step.text or step.text.endswith("/") or "files" in step.text
        if not paths and (is_many or self._is_about_files(plan.object_of(step.text))):
            await self._by_command(step)
        elif len(paths) > len(words.tokens(step.text)):
            raise Unfinished(f"{step.text} could be any of {', '.join(paths)}")
        elif paths and await moving.is_about_the_file(job, paths[0]):
            moving.delete(job, paths)
        else:
            await Editor(job, [Step("remove", step.text)]).run()

    async def _by_command(self, step: Step) -> None:
        job = self._job
        before = job.project.paths
        ran = await commands.choose_and_run(job, step)
        if ran.failed:
            raise ran.failure()
        if step.verb != "create" and job.project.paths == before:
            raise Unfinished(f"`{ran.command}` made, moved or deleted no file that I can see")
        job.done.append(f"Ran `{ran.command}`.")

    def _use(self, tool: str) -> None:
        job = self._job
        messages = [Message.user(job.prompt([*job.done, *self._seen], ""))]
        for number in range(_MOST_TOOL_CALLS):
            reply = job.journal.use_tools(ToolUse(tuple(messages), None if number else tool))
            if not reply.tool_calls:
                job.done.append(reply.text)
                return
            messages += [reply, *map(job.journal.result, reply.tool_calls)]
        raise Unfinished(f"I had no answer after {_MOST_TOOL_CALLS} calls of {tool}")

    async def _mend(self, command: str, output: str) -> None:
        job = self._job
        if job.project.changed and not (job.request.check_fails or self._has_revised_own_change):
            self._has_revised_own_change = True
            failure = f"After your change:\n{commands.Ran(command, output, failed=True)}"
            await Editor(job, [Step("fix", both_ends(output, 300))], failure).run()
        elif self._has_repaired:
            raise Unfinished(f"`{command}` still fails")
        else:
            await self._repair()

    async def _repair(self, command: str | None = None) -> None:
        self._has_repaired = True
        if commands.repair(self._job, command):
            return
        command = command or self._job.request.check
        if self._has_revised_own_change or not command:
            raise Unfinished(f"`{command}` still fails")
        await self._edit_until_it_passes(command)

    async def _edit_until_it_passes(self, command: str) -> None:
        """For a fault in a settings file, or in a language that `repair` does not search."""
        job, tried, self._has_repaired = self._job, list[Piece](), True
        ran, done, changed = commands.run(job, command), [*job.done], [*job.project.changed]
        step = Step("fix", both_ends(ran.output, 300))
        for _ in range(_MOST_PLACES):
            job.project.before.clear()
            tried += await Editor(job, [step], str(ran), tried).run()
            before, passes = dict(job.project.before), False
            with suppress(Unfinished):  # as when it never ends
                passes = not commands.run(job, command).failed
            if passes:
                job.repaired += before
                return
            job.project.read(before)
            job.project.save(before)
            job.done, job.project.changed = [*done], [*changed]
        raise Unfinished(f"`{command}` still fails, so I took back what I tried")


def _may_be_a_fix(step: Step) -> bool:
    files = [token for token in words.tokens(step.text) if words.is_file_name(token)]
    return step.verb == "fix" or (step.verb == "change" and all(map(is_source, files)))
