"""The provider and model that a Session talks to, and what they have cost."""

from __future__ import annotations

import sys
from collections.abc import Callable

from elelem.base.secrets import Redactor
from elelem.engine.driver import Driver
from elelem.engine.events import Retrying, RoundFinished
from elelem.engine.options import Options
from elelem.engine.profile import Effort, ModelProfile
from elelem.engine.request import Request
from elelem.engine.tokens import estimate
from elelem.engine.usage import Pricing
from elelem.host.attempts import Attempts
from elelem.host.errors import HostError, LimitReached
from elelem.host.events import Notice
from elelem.host.outgoing import OutgoingFilter
from elelem.host.resumed_model import ModelChoice, last_used, to_go_on_with
from elelem.host.settings import Settings
from elelem.host.spending import Charge, Spending
from elelem.host.store.conversations import Conversation

_MAX_ARGUMENT_BYTES = 16 << 20


class ChosenModel:
    """`settings` and `options` are functions, since a command or a reload may replace either.

    A sub-agent's has a `parent`, whose driver it uses until it is given its own.
    """

    def __init__(
        self,
        provider_name: str,
        *,
        make_driver: Callable[[str, str | None], Driver],
        settings: Callable[[], Settings],
        options: Callable[[], Options],
        spending: Spending,
        redact: Redactor,
        emit: Callable[[Notice], None],
        parent: ChosenModel | None,
    ) -> None:
        self.provider_name, self.spending = provider_name, spending
        self._make_driver, self._parent = make_driver, parent
        self._settings, self._options = settings, options
        self._redact, self._emit = redact, emit
        self._resumed: ModelChoice | None = None  # to be made at first use
        self._last_used: ModelChoice | None = None  # by a resumed conversation, until a request
        self._driver: Driver | None = None
        self._made: list[Driver] = []
        self._told: set[str] = parent._told if parent else set()
        self._attempts: Attempts | None = None

    @property
    def driver(self) -> Driver:
        """Made at first use."""
        if self._driver is None and self._resumed:
            return self._use_resumed(self._resumed)
        if self._driver is None:
            return self._parent.driver if self._parent else self.use(self.provider_name, None)
        return self._driver

    @driver.setter
    def driver(self, driver: Driver) -> None:
        self._driver = driver

    @property
    def has_own_driver(self) -> bool:
        """Whether a program or a plugin gave it, so that no provider's name can make it again."""
        return self._driver is not None and all(self._driver is not each for each in self._made)

    @property
    def id(self) -> str:
        if followed := self._followed:
            return followed.id
        return self._options().get("model") or self.driver.model or self.provider_name

    @property
    def _followed(self) -> ChosenModel | None:
        """The parent, for as long as a sub-agent has no driver or model of its own."""
        return None if self._driver or self._options().get("model") else self._parent

    @property
    def _pricing(self) -> Pricing | None:
        inherited = self._followed._pricing if self._followed else self.profile.pricing
        return self._options().get("pricing") or inherited

    @property
    def profile(self) -> ModelProfile:
        return self.driver.profile(self.id)

    @property
    def stated_window(self) -> int | None:
        return self._settings().context_window or self.profile.context_window

    def use(self, provider_name: str, model: str | None) -> Driver:
        self._driver = self._make_driver(provider_name, model)
        self.provider_name = provider_name
        self._made.append(self._driver)
        return self._driver

    def resume(self, conversation: Conversation, model_for: Callable[[str], str | None]) -> None:
        """Take up a conversation. A driver that was given stays."""
        self._last_used = last_used(conversation)
        choice = to_go_on_with(conversation, self._settings().provider, model_for)
        if choice is None or self.has_own_driver:
            return
        if not (self._driver and choice.is_same(ModelChoice(self.provider_name, self.id))):
            self._driver, self._resumed, self.provider_name = None, choice, choice.provider

    def _use_resumed(self, choice: ModelChoice) -> Driver:
        is_unchanged = self.provider_name == choice.provider
        try:
            return self.use(self.provider_name, choice.model if is_unchanged else None)
        except HostError as error:
            raise HostError(
                f"{error}. This conversation was with {self._last_used or choice}; "
                "to go on with another provider, name it with -p or /provider"
            ) from error

    def _tell_of_a_change(self) -> None:
        if before := self._last_used:
            now, self._last_used = ModelChoice(self.provider_name, self.id), None
            if not now.is_same(before):
                text = f"This conversation was with {before}, and now goes to {now}."
                self._emit(Notice(text, "warning"))

    def bare_request(self, wrap: Callable[[Driver], Driver] | None = None) -> Request:
        """A request with no tools, instructions or saving."""
        self._tell_of_a_change()
        if self._attempts is None or self._attempts.inner is not self.driver:
            self._attempts = Attempts(self.driver, self._pay)
        request = Request(
            wrap(self._attempts) if wrap else self._attempts,
            model=self.id,
            reasoning_effort=self._effort(),
            max_output_tokens=self._output_limit(),
            max_argument_bytes=_MAX_ARGUMENT_BYTES,
            token_counter=estimate,
            before_sending=OutgoingFilter(self._redact),
            around=self._options().get("around"),
            force_final_answer=False,
            max_rounds=sys.maxsize,  # the turn's limits and the window see to these two
            max_context_tokens=sys.maxsize,
        )
        request = request.on(Retrying, lambda event: self.check_cost())
        return request.on(RoundFinished, lambda event: self._check_priced())

    def _effort(self) -> Effort | None:
        """The nearest that the model takes. The user is told once if that is another, or none."""
        if not (wanted := self._settings().effort):
            return None
        sent = self.profile.nearest_effort(wanted)
        if sent != ("minimal" if wanted == "min" else wanted):
            instead = f"the nearest is {sent}" if sent else "it has no levels, so none is sent"
            text = f"{self.id} does not take the effort {wanted}; {instead}."
            if text not in self._told:
                self._told.add(text)
                self._emit(Notice(text, "warning"))
        return sent

    def _output_limit(self) -> int | None:
        if not (wanted := self._settings().max_output_tokens):
            return None
        profile = self.profile
        return min(filter(None, (wanted, profile.max_output_tokens, profile.context_window)))

    def check_cost(self) -> None:
        """Raise if --max-cost allows no further request."""
        if limit := self._settings().max_cost:
            self._check_priced()
            spent = self.spending.overall.settle()[0] + self.spending.overall.elsewhere
            if spent >= limit:
                raise LimitReached(f"spent ${spent:.4f}, the limit being ${limit:g} (--max-cost)")

    def _check_priced(self) -> None:
        """Only a whole reply shows whether the provider reports what it costs."""
        if not self._settings().max_cost:
            return
        _, unpriced = self.spending.overall.settle()
        if charge := next((each for each in unpriced if each.is_whole), None):
            table = f'[providers.{charge.provider}.models."{charge.model}"]'
            raise HostError(
                f"--max-cost needs the price of {charge.model}, which is not known; "
                f"set `pricing` in {table}, or use --max-rounds instead"
            )

    def _pay(self, charge: Charge) -> float | None:
        charge.provider = self.provider_name
        if charge.cost is None and (pricing := self._pricing):
            charge.cost = pricing.cost(charge.billed)
        self.spending.charge(charge)
        return self.spending.cost_of(charge) if self._settings().json else charge.cost

    async def aclose(self) -> None:
        while self._made:
            await self._made.pop().aclose()
