"""How unlikely the model finds a text, token by token, from llama.cpp's server."""

import json
from typing import Any

from elelem.errors import ProviderError
from elelem.local.calls import call_server
from elelem.local.server import ServerAddress

_FORCED = 100  # added to a token's logit. The probability that is reported is from before that.
_MOST_SURPRISE = 30.0


async def surprises(server: ServerAddress, before: str, text: str) -> list[float]:
    """Minus the log of each token's probability, from the first that holds any of `text`."""

    async def post(path: str, **body: Any) -> Any:
        status, reply = await call_server(server.url + path, server.key, body)
        if status != 200:
            raise ProviderError(f"llama.cpp answered {path} with HTTP {status}")
        return json.loads(reply)

    known, whole = [
        (await post("/tokenize", content=each, add_special=True, parse_special=False))["tokens"]
        for each in (before, before + text)
    ]
    first = next((n for n, token in enumerate(known) if whole[n : n + 1] != [token]), len(known))
    found = []
    for at in range(max(first, 1), len(whole)):
        forced = {"logit_bias": [[whole[at], _FORCED]], "temperature": 0}
        reply = await post("/completion", prompt=whole[:at], n_predict=1, n_probs=1, **forced)
        # Part of a character has no entry of its own, and a probability of 0 no logarithm.
        for token in reply.get("completion_probabilities", ()):
            is_finite = token["logprob"] is not None
            found.append(min(-token["logprob"], _MOST_SURPRISE) if is_finite else _MOST_SURPRISE)
    return found
