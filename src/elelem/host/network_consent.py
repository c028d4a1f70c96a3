"""A Session's rules and questions about the hosts that its commands connect to."""

from __future__ import annotations

from typing import TYPE_CHECKING

from elelem.engine.messages import ToolCall
from elelem.engine.state import new_id
from elelem.host.access import Question
from elelem.host.rules import Rule
from elelem.workspace.network.gatekeeper import Gatekeeper

if TYPE_CHECKING:
    from elelem.host.consent import Consent
    from elelem.host.questions import Questions
    from elelem.workspace.network.hosts import Endpoint
    from elelem.workspace.network.rules import HostRules, Ruling

_REPORTED = 20


class NetworkConsent(Gatekeeper):
    """For one command. `call` is the tool call that runs it, if one does.

    `refusals` collects, for the turn's closing report, the hosts that each grant would allow.
    """

    def __init__(
        self,
        consent: Consent,
        questions: Questions,
        call: ToolCall | None,
        refusals: dict[str, dict[str, None]],
    ) -> None:
        self._consent, self._questions = consent, questions
        self._call, self._refusals = call, refusals

    @property
    def restricts(self) -> bool:
        return any(self._consent.host_patterns()[1:])

    @property
    def names_hosts(self) -> bool:
        return any(self._consent.host_patterns())

    @property
    def can_ask(self) -> bool:
        # Whoever passed --yes may have walked away, so the refusal stands and the work goes on.
        return self._questions.approver is not None and self._consent.mode != "yes"

    def rules(self) -> HostRules:
        from elelem.workspace.network.rules import HostRules

        return HostRules(*self._consent.host_patterns())

    async def ask(self, command: str, endpoint: Endpoint, ruling: Ruling) -> str | None:
        from elelem.workspace.network.hosts import PACKAGES

        warning = f"The command is waiting to connect to {endpoint}."
        if ruling.subject.lower() == PACKAGES:
            warning += " Approving lets it reach all the package indexes."
        rule = Rule("network", ruling.subject)
        always = str(rule) if ruling.outcome == "new" else None  # an ask rule asks every time
        call = self._call or ToolCall(new_id(), "shell", {"command": command})
        answer = await self._questions.ask(Question(call, "grant", command, warning, always))
        if answer and answer.always:
            self._consent.always_rules.append(rule)
        return None if answer and answer.approved else answer.text if answer else ""

    def refused(self, endpoint: Endpoint, grant: str) -> None:
        if len(self._refusals) < _REPORTED:
            self._refusals.setdefault(grant, {})[endpoint.grant] = None


def closing_notes(refusals: dict[str, dict[str, None]]) -> list[str]:
    """Empties `refusals`."""
    from elelem.workspace.network.hosts import allow_host

    taken = [(grant, refusals.pop(grant)) for grant in list(refusals)]
    return [
        f"The sandbox refused {', '.join(hosts)}. To grant that, pass {allow_host(grant)}."
        for grant, hosts in taken
    ]
