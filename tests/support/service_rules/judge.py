"""Hold a request against every rule."""

from dataclasses import dataclass, replace
from functools import cached_property

from .issued import Issued
from .models import model_named
from .services import SERVICES

RULES = {}


def rule(*apis):
    """Add a rule for these protocols, or for all: a generator of what is wrong with a `Sent`."""

    def add(check):
        RULES[check.__name__] = (check, apis or ("chat", "responses", "messages"))
        return check

    return add


@dataclass(frozen=True)
class Refusal:
    message: str
    param: str | None = None
    code: str | None = None
    status: int = 400
    rule: str = ""


class Sent:
    """A request as the rules see it. `items` is its history, whatever the protocol calls that."""

    def __init__(self, api, body, headers, size, service, issued):
        self.api, self.body, self.headers, self.size = api, body, headers, size
        self.issued = issued
        self.model = model_named(str(body.get("model")))
        # A mock that is given no service plays the model's maker, or else the protocol's.
        chat_service = "compatible" if self.model.maker == "anthropic" else self.model.maker
        usual = {"messages": "anthropic", "responses": "openai", "chat": chat_service}[api]
        self.service = SERVICES[service or usual]
        self.field = "input" if api == "responses" else "messages"
        self.accepted = 0  # how many of the first items an earlier request has shown to be sound

    @cached_property
    def items(self):
        items = self.body[self.field]
        is_prompt = self.api == "responses" and isinstance(items, str)
        return [{"role": "user", "content": items}] if is_prompt else items

    @cached_property
    def new_items(self):
        """(place, item), for the rules that judge each item alone."""
        numbered = enumerate(self.items[self.accepted :], self.accepted)
        return [(f"{self.field}.{index}", item) for index, item in numbered]

    @cached_property
    def new_parts(self):
        return [pair for place, item in self.new_items for pair in parts_of(item, place)]

    @cached_property
    def parts(self):
        return [part for item in self.items for _, part in parts_of(item, "")]

    @cached_property
    def tools(self):
        """The function tools, without chat's wrapper."""
        tools = self.body.get("tools") or ()
        own = (tool for tool in tools if tool.get("type", "custom") in ("function", "custom"))
        return [tool["function"] if self.api == "chat" else tool for tool in own]

    @property
    def effort(self):
        if self.api == "chat":
            return self.body.get("reasoning_effort")
        holder = "reasoning" if self.api == "responses" else "output_config"
        return (self.body.get(holder) or {}).get("effort")

    @property
    def thinking(self):
        return self.body.get("thinking") or {}


def parts_of(item, place):
    """(place, part) for an item's content, and for that of the tool results inside it."""
    field = "output" if "output" in item else "content"
    if isinstance(content := item.get(field), list):
        for index, part in enumerate(content):
            yield (inner := f"{place}.{field}.{index}"), part
            if part["type"] == "tool_result":
                yield from parts_of(part, inner)


class Judge:
    """One server's judge. It remembers what the server issued, and the last history it took."""

    def __init__(self, service=None, rules=None):
        if service is not None and service not in SERVICES:
            raise ValueError(f"no service {service!r}; there are {', '.join(SERVICES)}")
        self.service, self.issued = service, Issued()
        self._rules = {name: RULES[name] for name in rules or RULES}
        self._last_key, self._last_items = None, []

    def read(self, api, body, headers=None, size=0):
        return Sent(api, body, headers or {}, size, self.service, self.issued)

    def refusal(self, sent):
        """The first reason for which the service would refuse the request, or None."""
        key = (sent.api, sent.body.get("model"))
        try:
            for old, new in zip(self._last_items, sent.items, strict=False):
                if key != self._last_key or old != new:
                    break
                sent.accepted += 1
            for name, (check, apis) in self._rules.items():
                for problem in check(sent) if sent.api in apis else ():
                    found = Refusal(problem) if isinstance(problem, str) else problem
                    return replace(found, rule=name)
        except (AttributeError, IndexError, KeyError, TypeError) as error:
            return Refusal(f"malformed request: {error!r}", rule="shape")
        self._last_key, self._last_items = key, sent.items
        return None
