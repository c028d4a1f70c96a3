"""What happens while no provider is named and none has a key: no model is picked for the user."""

from __future__ import annotations

import sys

from elelem.host.errors import HostError

NO_PROVIDER = "none"
LOCAL_DOWNLOAD = "6.2 GB"


class NoProvider(HostError):
    def __init__(self) -> None:
        super().__init__(
            "no model is chosen. Run `elelem login PROVIDER`, or set a key such as "
            "ANTHROPIC_API_KEY or OPENAI_API_KEY. For a server of your own, run "
            "`OPENAI_BASE_URL=URL elelem -p openai --model ID`. For the local model, which "
            f"downloads {LOCAL_DOWNLOAD} once and needs the extra `[local]`, pass `-p local`."
        )


def can_offer(provider: str) -> bool:
    return provider == NO_PROVIDER and sys.stdin.isatty() and sys.stderr.isatty()
