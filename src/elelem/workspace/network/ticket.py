"""One command's standing with the proxy."""

import contextlib
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from elelem.workspace.network.gatekeeper import Gatekeeper

if TYPE_CHECKING:
    from elelem.workspace.network.indexes import UserIndexes
    from elelem.workspace.network.rules import HostRules

_NOTE_LIMIT = 10
_OWN_SERVERS = "localhost,.localhost,127.0.0.1,::1,0.0.0.0"
PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")
TICKET_VARIABLE = "ELELEM_PROXY_TICKET"


class Ticket:
    """It lasts as long as the conversation, as whatever the command leaves running may."""

    def __init__(
        self,
        command: str,
        gatekeeper: Gatekeeper,
        indexes: "UserIndexes",
        hosts: tuple[str, ...],
        *,
        everything: bool,
    ) -> None:
        self.command, self.gatekeeper, self.indexes = command, gatekeeper, indexes
        self.hosts, self.everything = hosts, everything
        self.password = os.urandom(12).hex()
        self.answers: dict[str, str | None] = {}  # by subject: None for yes, or the reason for no
        self.wanted: list[str] = []  # hosts that a person might grant for a second run
        self.is_waited_for = False
        self.is_followed = True  # whether a result of this command is still to come
        self._notes: dict[str, None] = {}

    def rules(self) -> "HostRules":
        rules = self.gatekeeper.rules()
        allow, indexes = (*rules.allow, *self.hosts), (*rules.indexes, *self.indexes.endpoints())
        return rules._replace(allow=allow, everything=self.everything, indexes=indexes)

    @contextlib.contextmanager
    def waited_for(self) -> Iterator[None]:
        self.is_waited_for = True
        try:
            yield
        finally:
            self.is_waited_for = False

    def note(self, text: str) -> None:
        if len(self._notes) < _NOTE_LIMIT:
            self._notes[text] = None

    def take_notes(self) -> list[str]:
        notes, self._notes = self._notes, {}
        return list(notes)

    def environment(
        self, port: int, java_options: str, *, has_loopback: bool
    ) -> dict[str, str | None]:
        """What leads programs to the proxy. None removes a variable that would win over these."""
        url = f"http://elelem:{self.password}@127.0.0.1:{port}"
        java = [
            f"-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}"
            for scheme in ("http", "https")
        ]
        java.append("-Daether.connector.http.useSystemProperties=true")  # Maven
        rivals = ("pip_proxy", "npm_config_proxy", "npm_config_https_proxy", "npm_config_noproxy")
        return {
            **dict.fromkeys((*rivals, *map(str.upper, rivals))),
            **dict.fromkeys((*PROXY_VARIABLES, *map(str.upper, PROXY_VARIABLES)), url),
            **dict.fromkeys(("CARGO_HTTP_PROXY", "YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"), url),
            **dict.fromkeys(("no_proxy", "NO_PROXY"), _OWN_SERVERS if has_loopback else None),
            "NODE_USE_ENV_PROXY": "1",
            "JAVA_TOOL_OPTIONS": " ".join([java_options, *java]).strip(),
            TICKET_VARIABLE: self.password,
        }
