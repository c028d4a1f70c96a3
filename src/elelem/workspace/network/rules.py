"""May a host be reached? Deny beats ask beats allow, and what is not outside needs a literal."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from elelem.workspace.network import addresses
from elelem.workspace.network.hosts import PACKAGES, Endpoint, HostPattern, canonical, parse_pattern

_USUAL_INDEXES = (
    *("pypi.org", "files.pythonhosted.org", "registry.npmjs.org", "registry.yarnpkg.com"),
    *("index.crates.io", "static.crates.io", "proxy.golang.org", "sum.golang.org"),
    *("repo.maven.apache.org", "repo1.maven.org", "plugins.gradle.org"),
    *("plugins-artifacts.gradle.org", "rubygems.org", "index.rubygems.org", "api.nuget.org"),
    *("conda.anaconda.org", "repo.anaconda.com"),
)


class Ruling(NamedTuple):
    """`subject` is the pattern that denies or asks, or else the one that would allow."""

    outcome: Literal["allow", "new", "ask", "private", "deny"]
    subject: str = ""


class HostRules(NamedTuple):
    """Patterns as they were written. `indexes` are those in the user's own settings."""

    allow: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    everything: bool = False  # --network
    indexes: tuple[Endpoint, ...] = ()

    def judge(self, endpoint: Endpoint) -> Ruling:
        """By the name alone, since a look-up would already tell the outside something."""
        if rule := self._first(self.deny, endpoint):
            return Ruling("deny", rule)
        is_allowed = self.everything or self._first(self.allow, endpoint)
        if self._is_private(endpoint) and not (is_allowed and self._is_named(endpoint)):
            return Ruling("private", endpoint.grant)
        if rule := self._first(self.ask, endpoint):
            return Ruling("ask", rule)
        if is_allowed:
            return Ruling("allow")
        return Ruling("new", PACKAGES if self._first([PACKAGES], endpoint) else endpoint.grant)

    def judge_address(self, endpoint: Endpoint, address: str) -> Ruling:
        """For an address that an allowed name has led to."""
        reached = Endpoint(address, endpoint.port)
        if rule := self._first(self.deny, reached):
            return Ruling("deny", rule)
        # A company's index is on its own network, and the user has named it already.
        is_own_index = self._is_index(endpoint) and not addresses.is_metadata(address)
        if is_own_index or self._is_named(reached) or addresses.is_outside(address):
            return Ruling("allow")
        return Ruling("private", reached.grant)

    def names(self, literal: Endpoint) -> bool:
        """Whether an allow rule gives this very address."""
        return any(each.networks and each.fits(literal) for each in self._patterns(self.allow))

    def loopback_indexes(self) -> set[Endpoint]:
        """By their addresses."""
        local = (index for index in self.indexes if index.is_loopback)
        return {Endpoint(address, index.port) for index in local for address in index.addresses}

    def loopback_ports(self) -> set[int]:
        """The ports of this machine that a rule or an index names, with 0 for all of them."""
        named = [*self._patterns(self.allow), *self._patterns([PACKAGES])]
        local = [each for each in named if each.networks]
        found = {each.port for each in local if each.fits(Endpoint("localhost", each.port))}
        return found | {0} if self.everything else found

    def _is_index(self, endpoint: Endpoint) -> bool:
        return endpoint in self.indexes or endpoint in self.loopback_indexes()

    def _is_private(self, endpoint: Endpoint) -> bool:
        if self._is_index(endpoint) and not any(map(addresses.is_metadata, endpoint.addresses)):
            return False
        return not all(map(addresses.is_outside, endpoint.addresses))

    def _is_named(self, literal: Endpoint) -> bool:
        return self.everything or self.names(literal)

    def _first(self, texts: Sequence[str], endpoint: Endpoint) -> str | None:
        return next((t for t in texts if any(p.fits(endpoint) for p in self._patterns([t]))), None)

    def _patterns(self, texts: Sequence[str]) -> Iterator[HostPattern]:
        for text in texts:
            if text.lower() == PACKAGES:
                usual = (f"{host}:{port}" for host in _USUAL_INDEXES for port in (443, 80))
                yield from map(parse_pattern, (*usual, *map(str, self.indexes)))
            else:
                yield parse_pattern(text)


def covers(pattern: str, host: str, port: int) -> bool:
    """False if `host` is none."""
    try:
        return HostRules(deny=(pattern,)).judge(Endpoint(canonical(host), port)).outcome == "deny"
    except ValueError:
        return False
