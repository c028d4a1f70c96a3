"""One turn from its plan to its reply: the model decides, and the program carries out."""

from collections.abc import Sequence
from itertools import groupby
from typing import NoReturn

from elelem.base.text import both_ends
from elelem.engine.driver import ToolSpec
from elelem.engine.messages import Message
from elelem.host.recovery.endings import UNFINISHED
from elelem.local.guide import (
    commands,
    editing,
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
from elelem.local.guide.plan import EDITS, Step
from elelem.local.guide.project import stem
from elelem.proof.change.file_names import is_source

_MOST_TOOL_CALLS = 6


class Work:
    def __init__(self, job: Job, tools: Sequence[ToolSpec]) -> None:
        """`tools` are those of plugins and MCP servers."""
        self._job, self._tools = job, tools
        self._seen: list[str] = []  # what the reply is to draw on
        self._must_answer = self._has_repaired = self._has_mended = self._has_moved = False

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
                (job.prompt([*job.done, *self._seen], prompt.ANSWER),), prompt.REPLY, max_tokens=400
            )
        return "\n".join(dict.fromkeys(job.done))

    async def _carry_out(self, steps: list[Step]) -> None:
        if self._job.request.check_fails and (fix := next(filter(_may_be_a_fix, steps), None)):
            self._repair()
            steps = [step for step in steps if step != fix and not self._restates_the_fix(step)]
        elif any(step.verb == "fix" for step in steps):
            steps = [step for step in steps if step.verb != "run"]  # a fix runs what it mends
        for is_edit, group in groupby(steps, lambda step: step.verb in EDITS):
            if is_edit:
                await self._edit(list(group))
            for step in () if is_edit else group:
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
                self._look_up(step)
            case "run":
                ran = await commands.choose_and_run(job, step)
                if ran.could_not_start or ran.was_refused_a_change:
                    raise ran.failure()
                self._seen.append(str(ran))
            case "fix":
                await self._fix(step)
            case "rename" | "move":
                await self._move(step)
            case "delete":
                await self._delete(step)
            case "create":
                await self._create(step)
            case "use":
                self._use(step.text)
        self._must_answer |= step.verb in ("answer", "run")

    def _look_up(self, step: Step) -> None:
        job = self._job
        if self._seen:
            return  # it asks about a command's output
        named = job.project.read(job.named(step), required=True)
        scored = job.ranked(step, named or job.likely(step))
        if not named and not (scored and scored[0][0]):
            scored = sorted(scored, key=lambda pair: stem(pair[1].path).upper() != "README")[:2]
        shown = sorted(pieces.best(scored, 0.3), key=lambda piece: (piece.path, piece.start))
        partly = dict.fromkeys(p.path for p in shown if p.path in named and not p.is_whole)
        self._seen += [piece.show() for piece in shown]
        self._seen += [pieces.outline(path, job.project.files[path]) for path in partly]
        self._seen[:0] = [] if named else [job.listing()]

    async def _edit(self, steps: list[Step]) -> None:
        job, edits = self._job, []
        for step in steps:
            if self._has_moved and await self._only_follows_the_move(step):
                continue
            path = editing.new_path(job, step)
            if step.verb == "add" and path and path in job.request.text and not job.named(step):
                await editing.create(job, step, path)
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
        if not (path := editing.new_path(job, step)):
            is_folder = step.text.endswith("/")
            await (self._by_command(step) if is_folder else self._edit([Step("add", step.text)]))
        elif path in job.project.paths or job.project.read([path]):
            await Editor(job, [Step("add", step.text)]).run()
        else:
            await editing.create(job, step, path)

    async def _fix(self, step: Step) -> None:
        if self._has_repaired:
            return
        ran = await commands.failing(self._job, step)
        if ran and ran.failed and (commands.is_about_tests(step) or not ran.could_not_start):
            self._repair(ran.command)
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
            await (self._by_command(step) if step.verb == "move" else Editor(job, [step]).run())
            return
        old, new = sides
        is_path = words.is_file_name(old) or old in job.project.paths or step.verb == "move"
        files = job.project.named(old) if is_path else []
        if words.is_file_name(new) and (name := relocating.definition_meant(job, step, files)):
            old, files = name, []
        if len(files) == 1:
            moving.move_file(job, files[0], new, is_rename=step.verb == "rename")
        elif words.is_file_name(new) and not words.is_file_name(old):
            target = next(iter(job.project.named(new)), new)
            relocating.move_definition(job, old, target)
        elif step.verb == "move" or files:
            await self._by_command(step)
        elif not renaming.rename(job, old, new):
            raise Unfinished(f"I found no {old} to rename")
        self._has_moved = True

    async def _delete(self, step: Step) -> None:
        job = self._job
        named = job.project.named(job.request.text)
        paths = [path for path in job.project.named(step.text) if path in named]
        if not paths and (not named or "*" in step.text or step.text.endswith("/")):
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
            raise Unfinished(f"`{ran.command}` moved or deleted no file that I can see")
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
        if job.project.changed and not (job.request.check_fails or self._has_mended):
            self._has_mended = True
            failure = f"After your change:\n{commands.Ran(command, output, failed=True)}"
            await Editor(job, [Step("fix", both_ends(output, 300))], failure).run()
        elif self._has_repaired:
            raise Unfinished(f"`{command}` still fails")
        else:
            self._repair()

    def _repair(self, command: str | None = None) -> None:
        self._has_repaired = True
        commands.repair(self._job, command)


def _may_be_a_fix(step: Step) -> bool:
    files = [token for token in words.tokens(step.text) if words.is_file_name(token)]
    return step.verb == "fix" or (step.verb == "change" and all(map(is_source, files)))
