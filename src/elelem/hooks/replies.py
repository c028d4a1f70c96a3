"""What a hook said, by its exit status and its output."""

from __future__ import annotations

import json
from typing import Any, Literal

from msgspec import Struct

Choice = Literal["", "allow", "ask", "deny"]
_BLOCKS = 2
_STRONGEST_FIRST: tuple[Choice, ...] = ("deny", "ask", "allow")
_CHOICES: dict[str, Choice] = {
    **dict.fromkeys(("allow", "approve"), "allow"),
    **dict.fromkeys(("ask", "defer"), "ask"),
    **dict.fromkeys(("deny", "block"), "deny"),
}
_PLAIN_TEXT_IS_CONTEXT = ("UserPromptSubmit", "SessionStart")


class Reply(Struct, kw_only=True):
    choice: Choice = ""
    reason: str = ""
    context: str = ""  # for the model
    message: str = ""  # for the user
    stop: str | None = None  # why the turn is to end
    updated_input: dict[str, Any] | None = None
    updated_output: str | None = None
    problem: str = ""  # with the reply itself


def reply_to(event: str, status: int | None, stdout: str, stderr: str) -> Reply:
    text = stdout.strip()
    if status == _BLOCKS:
        printed = reply_to(event, 0, stdout, "")
        return Reply(choice="deny", reason=stderr.strip() or printed.reason)
    if status != 0:
        return Reply()
    try:
        said = json.loads(text) if text.startswith("{") else None
    except (ValueError, RecursionError) as error:
        if event not in _PLAIN_TEXT_IS_CONTEXT:
            return Reply(problem=f"it printed broken JSON: {error}")
        said = None
    if said is None:
        return Reply(context=text if event in _PLAIN_TEXT_IS_CONTEXT else "")
    return _from_json(said)


def _from_json(said: dict[str, Any]) -> Reply:
    """Field by field, so that a mistake in one cannot lose a refusal in another."""
    own = _table(said.get("hookSpecificOutput"))
    permission = _table(own.get("decision"))
    given = own.get("permissionDecision"), permission.get("behavior"), said.get("decision")
    words = [str(each).lower() for each in given if each]
    choices = {_CHOICES.get(word) for word in words}
    reasons = own.get("permissionDecisionReason"), permission.get("message"), said.get("reason")
    reason = _text(next(filter(None, reasons), None))
    stops = said.get("continue") is False or permission.get("interrupt") is True
    output = own.get("updatedToolOutput", own.get("updatedMCPToolOutput"))
    return Reply(
        choice=next((each for each in _STRONGEST_FIRST if each in choices), ""),
        reason=reason,
        context=_text(own.get("additionalContext") or said.get("additionalContext")),
        message=_text(said.get("systemMessage")),
        stop=(_text(said.get("stopReason")) or reason or "it gave no reason") if stops else None,
        updated_input=_table(own.get("updatedInput") or permission.get("updatedInput")) or None,
        updated_output=None if output is None else _text(_table(output).get("stdout", output)),
        problem=f"its decision, {' and '.join(words)}, is not known" if None in choices else "",
    )


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _text(value: object) -> str:
    text = "" if value is None else value if isinstance(value, str) else json.dumps(value)
    return text.encode(errors="replace").decode()
