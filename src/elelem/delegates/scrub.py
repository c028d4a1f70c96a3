"""Make an agent's words fit to keep and to show: no keys, no terminal controls, a bounded size."""

import re
from collections.abc import Mapping

_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSW|CREDENTIAL", re.IGNORECASE)
_SECRET = re.compile(
    r"""
    \b(?:sk|pk|rk|gsk|xai|hf|gh[pousr]|github_pat|glpat|xox[a-z])[-_](?=[\w-]{0,40}[0-9A-Z])[\w*-]{12,}
    | \b(?:AKIA|ASIA)[0-9A-Z]{16} | \bAIza[\w-]{30,} | \beyJ[\w-]{10,2000}\.[\w.-]{10,}
    | -----BEGIN[A-Z ]{1,20}PRIVATE\ KEY-----[^-]*
    | (?P<label> (?i:bearer)\ (?=\S{12}) | ://[^\s:/@]{1,100}:(?=[^\s@/]{1,200}@)
        | (?i:api[-_]?key|token|secret|password)["']?\ ?[=:]\ ?["']?(?=[^\s"']{8})
      ) [^\s"'@]+
    """,
    re.VERBOSE,
)
_UNPRINTABLE = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
)
_LONGEST_KEY = 4096


class Scrubber:
    def __init__(self, env: Mapping[str, str]) -> None:
        keys = {value.strip() for name, value in env.items() if _SECRET_NAME.search(name)}
        self._keys = sorted((key for key in keys if len(key) >= 8), key=len, reverse=True)

    def text(self, text: str, limit: int) -> str:
        # Keys go before the cut, which could otherwise leave half of one.
        text = _UNPRINTABLE.sub("", text[: limit + _LONGEST_KEY])
        text = text.encode(errors="replace").decode()
        for key in self._keys:
            text = text.replace(key, "[redacted]")
        text = _SECRET.sub(lambda found: (found["label"] or "") + "[redacted]", text).strip()
        return text if len(text) <= limit else text[: limit - 1] + "…"

    def line(self, text: str, limit: int) -> str:
        return " ".join(self.text(text, limit).split())
