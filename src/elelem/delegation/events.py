"""What a Session hears of an attempt or a race."""

from elelem.delegates.race import Race
from elelem.delegates.result import Result
from elelem.delegates.status import Action, State, Status
from elelem.events import Event


class CodeStatus(Event, frozen=True):
    """An attempt has moved on. Its history is each event's `action`, in order."""

    id: str
    agent: str
    state: State
    progress: int
    detail: str
    read: tuple[str, ...]
    written: tuple[str, ...]
    action: Action | None

    @classmethod
    def of(cls, now: Status) -> "CodeStatus":
        action = now.actions[-1] if now.actions and not now.ended else None
        fields = now.id, now.agent, now.state, now.progress, now.detail, now.read, now.written
        return cls(*fields, action)


class CodeFinished(Event, frozen=True):
    result: Result


class RaceFinished(Event, frozen=True):
    race: Race
