"""How a Session speaks to a person, and hears from one. Subclass what you want to change."""

from __future__ import annotations

import contextlib
import re
import sys
from collections.abc import Awaitable, Mapping, Sequence
from inspect import iscoroutinefunction, ismethod, signature
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from elelem.base.threads import call_off_loop
from elelem.engine import events
from elelem.engine.decisions import Deny
from elelem.engine.messages import Message
from elelem.host.access import Always, Approval, Question
from elelem.host.display.wording import closing_remarks, sentence_for
from elelem.host.errors import HostError
from elelem.host.events import CheckStarted, FirstCheckStarted, JudgingStep, Notice, TurnFinished
from elelem.host.rules import Rule
from elelem.host.text import one_line, visible

if TYPE_CHECKING:
    from elelem.host.session import Session

__all__ = ["Input", "NullInput", "NullOutput", "Output"]

T = TypeVar("T")
LASTING = "until elelem exits"
_FILE_TOOLS = ("read", "write", "edit")
Style = Literal["text", "markdown", "diff", "error"]


class Output:
    """What shows a Session to a person, by default as plain text on stdout."""

    def attach(self, session: Session) -> None:
        """Called once, before the setups."""

    def print(self, text: str) -> None:
        """Write text as it is, but with its control characters spelt out."""
        sys.stdout.write(visible(text))
        sys.stdout.flush()

    def say(self, text: str, style: Style = "text") -> None:
        """Show whole lines in a style: `"text"`, `"markdown"`, `"diff"` or `"error"`."""
        if text.strip():
            self.print(text.rstrip("\n") + "\n")

    def thinking(self, text: str) -> None:
        """Show a piece of the model's reasoning."""

    def waiting(self) -> None:
        """Show that the model has been asked."""

    def doing(self, name: str, arguments: dict[str, Any], state: str = "+") -> None:
        """Show that a call has started (`+`) or failed (`x`)."""
        self.say(f"{state} {name} {gist(arguments)}", "text")

    def display_file(self, path: Path | str, fallback: str = "") -> None:
        """Show `fallback` if there is one, or else the file's text.

        If it is overridden, `event` calls it for each file that is read, written or edited.
        """
        self.say(fallback or Path(path).read_text(encoding="utf-8-sig", errors="replace"), "text")

    def recap(self, messages: Sequence[Message]) -> None:
        """Show the end of a conversation that is being resumed."""
        for message in messages:
            if message.role == "user":
                self.say(f"> {one_line(message.text)}", "text")
            elif message.role == "assistant":
                self.say(message.text, "markdown")
                for call in message.tool_calls:
                    self.doing(call.name, call.arguments, "+")

    def close(self) -> None:
        """Called once, when the chat ends."""

    def event(self, event: events.Event) -> None:
        """Show any event, by calling the other methods."""
        match event:
            case events.RoundStarted():
                self.waiting()
            case events.Retrying():
                self.say(sentence_for(event), "text")
                self.waiting()
            case events.ReasoningDelta(text):
                self.thinking(text)
            case events.AssistantMessage(message):
                self.say(message.text, "markdown")
            case events.ToolStarted(call):
                self.doing(call.name, call.arguments, "+")
            case events.ToolFinished(call, result) if result.is_error:
                self.doing(call.name, call.arguments, "x")
            case events.ToolFinished(call, result) if call.name in _FILE_TOOLS:
                # The plain one would print every file that the model reads.
                is_plain = getattr(self.display_file, "__func__", None) is Output.display_file
                if not is_plain and (path := result.metadata.get("file")):
                    self.display_file(path, result.text)
            case Notice(text) | JudgingStep(text):
                self.say(text, "text")
            case FirstCheckStarted(command) | CheckStarted(command):
                self.doing("check", {"command": command}, "+")
            case TurnFinished(result):
                for text in closing_remarks(result):
                    self.say(text, "text")


class NullOutput(Output):
    """An Output that shows nothing."""

    def print(self, text: str) -> None:
        pass

    def event(self, event: events.Event) -> None:
        pass


class Input:
    """What reads a person's messages and answers, of which a subclass must write only `ask`."""

    interactive = True
    keys: Mapping[str, str] = {}  # what each key does, for /help

    def attach(self, session: Session) -> None:
        """Called once, before the setups."""

    def ask(self, prompt: str) -> str | Awaitable[str | None] | None:
        """Read one message or answer, blocking or async, or return None to end the chat."""
        raise NotImplementedError

    async def read(self, prompt: str) -> str | None:
        answer: str | None = await call_off_loop(self.ask, prompt)
        return answer

    async def approve(self, question: Question) -> Approval:
        """Put a yes-or-no question to the person, by default through `ask`."""
        shown = "\n".join(filter(None, (question.preview.rstrip("\n"), question.warning)))
        always = f", a = always for {question.always} {LASTING}" if question.always else ""
        if always and question.kind == "command":
            always += ", a shell(PATTERN) = always for that"
        shown = f"[{question.asker}] asks:\n{shown}" if question.asker else shown
        prompt = f"{shown}\nAllow {question.call.name}? (y = yes{always}, or no and why) "
        return approval(await self.read(visible(prompt)) or "")

    async def choose(self, title: str, options: Sequence[str], default: int = 0) -> int | None:
        """Have the person pick an option, by default through `ask`. Gives its index, if any."""
        numbered = {str(number): option for number, option in enumerate(options, 1)}
        listed = "\n".join(f"{number:>3}  {option}" for number, option in numbered.items())
        answer = (await self.read(visible(f"{listed}\n{title} Type its number: ")) or "").strip()
        if answer and answer not in numbered:
            raise HostError(f"the list has no number {one_line(answer, 40)}")
        return int(answer) - 1 if answer else None

    async def during(self, work: Awaitable[T]) -> T:
        """Wraps each turn and command: the place to listen for steering and interrupts."""
        return await work

    def suggest(self, text: str) -> None:
        """Offer text for the user to edit and send, such as the prompt of an undone turn."""

    def close(self) -> None:
        """Called once, however the chat ends."""


class NullInput(Input):
    """An Input with nobody behind it."""

    interactive = False

    def ask(self, prompt: str) -> None:
        return None


class _Adopter:
    """Stands for an object that is no subclass. What the object lacks, the base class supplies."""

    def __init__(self, adopted: object) -> None:
        self._adopted = adopted

    def __getattribute__(self, name: str) -> Any:
        adopted = object.__getattribute__(self, "_adopted")
        if not name.startswith("__") and hasattr(adopted, name):
            return getattr(adopted, name)
        return object.__getattribute__(self, name)


class _AdoptedOutput(_Adopter, Output):
    def __getattribute__(self, name: str) -> Any:
        found = super().__getattribute__(name)
        if name == "say" and _needs_a_style(found):
            return lambda text, style="text": found(text, style)
        return found


def _needs_a_style(say: Any) -> bool:
    """Whether it is written as `say(self, text, style)`, though most callers give no style."""
    parameters = list(signature(say).parameters.values()) if ismethod(say) else []
    return any(
        each.default is each.empty and each.kind is each.POSITIONAL_OR_KEYWORD
        for each in parameters[1:]
    )


class _AdoptedInput(_Adopter, Input):
    pass


def as_output(given: object) -> Output:
    """An Output for any object that has some of its methods. None gives one that shows nothing."""
    if given is None:
        return NullOutput()
    for name in vars(Output):
        if iscoroutinefunction(getattr(given, name, None)):
            raise HostError(
                f"{type(given).__name__}.{name} must be a plain def: no Output is awaited"
            )
    if isinstance(given, Output) and not _needs_a_style(given.say):
        return given
    _require_one_of(given, "Output", ("say", "print", "event"))
    return _AdoptedOutput(given)


def as_input(given: object) -> Input:
    """An Input for any object that can `ask`. None gives one with nobody behind it."""
    if given is None or isinstance(given, Input):
        return given or NullInput()
    _require_one_of(given, "Input", ("ask",))
    return _AdoptedInput(given)


def _require_one_of(given: object, kind: str, methods: Sequence[str]) -> None:
    if isinstance(given, type):
        raise HostError(
            f"the class {given.__name__} was given as an {kind}; pass an instance of it"
        )
    if not any(callable(getattr(given, name, None)) for name in methods):
        raise HostError(
            f"{type(given).__name__} cannot be an {kind}, as it has no method "
            f"{' or '.join(methods)}; subclass elelem.host.io.{kind}"
        )


def approval(answer: str) -> Approval:
    """A bare y, yes, a or always approves, as does `a shell(…)`. Anything else is a no, and why."""
    answer = answer.strip()
    if answer.lower() in ("y", "yes"):
        return "once"
    if answer.lower() in ("a", "always"):
        return "always"
    if given := re.fullmatch(r"(?i:a|always) +(shell\( *[^\s)].*\))", answer):
        rules = re.split(r"(?<=\)),? +(?=shell\( *[^\s)])", given[1])
        with contextlib.suppress(ValueError):
            return Always(tuple(str(Rule.parse(rule)) for rule in rules))
    word, _, why = answer.partition(" ")
    return Deny(why.strip() if word.lower() in ("n", "no", "n,", "no,", "n:", "no:") else answer)


def gist(arguments: dict[str, Any], width: int = 120) -> str:
    """A call's main argument, on one line."""
    first = next(iter(arguments.values()), "")
    if "prompt" in arguments:  # a job for a sub-agent, which may have a short name
        first = arguments.get("description") or arguments["prompt"]
    if files := patched_files(arguments):
        return one_line(", ".join(files), width)
    for name in ("command", "pattern", "glob", "path", "url"):
        if arguments.get(name):
            first = arguments[name]
            break
    return one_line(" ".join(map(str, first)) if isinstance(first, list) else str(first), width)


def patched_files(arguments: dict[str, Any]) -> list[str]:
    """The files that a call's patch names, for display. It need not be a valid patch."""
    text = arguments.get("input") or arguments.get("command")
    if not (isinstance(text, str) and text.startswith(("*** Begin Patch", "apply_patch"))):
        return []
    lines = (line for line in text.split("\n") if line.startswith("*** ") and " File: " in line)
    return [line.partition(" File: ")[2].strip() for line in lines]
