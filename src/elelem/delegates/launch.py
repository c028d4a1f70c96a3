"""Start an agent's program with only its own key, and in the sandbox unless that is off."""

import contextlib
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from elelem.base.processes import Program, start_with_input
from elelem.base.secrets import without_secrets
from elelem.delegates.agent import DelegateError, Job
from elelem.delegates.connection import Connection, base_url_hosts
from elelem.delegates.home_files import HomeFiles
from elelem.delegates.private_home import PrivateHome
from elelem.workspace.confined_program import installation_of, start_confined

_CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE")
_NAMES_A_FILE = ("_FILE", "_CONFIG", "_CONFIG_DIR", "_CREDENTIALS", "_CERT", "_CERTIFICATE")


class Launch(Struct, frozen=True, kw_only=True):
    agent: str
    command: Sequence[str]
    env: Mapping[str, str]
    stdin: str
    home: HomeFiles
    connection: Connection
    settings: str  # the text of the agent's settings

    @contextlib.asynccontextmanager
    async def started(self, job: Job) -> AsyncIterator[Program]:
        """The caller must `end` the program before leaving this."""
        own, project = self.connection.own(self.env), job.shell
        passed = [*own, *(project.passed_names if project else ())]
        env = without_secrets(self.env, passed=passed)
        if not (project and project.sandbox):
            yield await start_with_input(self.command, cwd=job.folder, env=env, text=self.stdin)
            return
        shell = project.apart(
            f"agent-{self.agent}",
            env={name: value for name, value in env.items() if name not in self.home.variables},
            readable=self._readable(own),
            hosts=self.connection.hosts,
            servers=base_url_hosts(own, self.settings),
        )
        try:
            if shell.warning():  # what it reads goes straight to its provider
                raise DelegateError(
                    f"the sandbox cannot keep {self.agent} from the project's denied files on this "
                    "machine; run `elelem doctor`, and install bubblewrap or pass --no-sandbox"
                )
            home = PrivateHome(shell.tmp / "home", self.home, self.env)
            async with home.furnished(job.remark):
                yield await start_confined(
                    shell,
                    self.command,
                    cwd=job.folder,
                    on_note=job.remark,
                    variables={"HOME": str(home.folder)},
                    stdin=self.stdin,
                )
        finally:
            for note in shell.close():
                job.remark(note)

    def _readable(self, own: Mapping[str, str]) -> list[Path]:
        named = [value for name, value in own.items() if name.endswith(_NAMES_A_FILE)]
        named += [self.env.get(name, "") for name in _CERTIFICATES]
        moved = {self.env.get(name) for name in self.home.variables}
        return [
            *installation_of(self.command[0]),
            *(real for _, real in self.home.find(self.home.settings, self.env)),
            *(Path(p) for p in named if os.path.isabs(p) and os.path.exists(p) and p not in moved),
        ]
