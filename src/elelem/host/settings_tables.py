"""The tables of the settings that built-in plugins read."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

Count = Annotated[int, Meta(gt=0)]
Seconds = Annotated[float, Meta(gt=0)]
CLOUD_FIELDS = {
    "bedrock": ("region", "aws_profile"),
    "vertex": ("region", "project"),
    "azure": ("scope",),
}


class ProviderRow(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A `[providers.NAME]` table. A `base_url` of None is the protocol's home; "" is unknown."""

    protocol: Literal["openai", "openai-chat", "openai-responses", "anthropic"] = "openai-chat"
    base_url: str | None = None
    default_path: str = ""
    default_port: Count | None = None
    url_env: str = ""
    key_env: str = ""
    token_env: str = ""
    window_env: str = ""
    model: str | None = None
    context_window: Count | None = None
    max_output_tokens: Count | None = None
    headers: dict[str, str] = {}
    streaming: bool = True
    timeout: Seconds = 300
    start_timeout: Seconds | None = None
    attempts: Count | None = None
    cloud: Literal["bedrock", "vertex", "azure"] | None = None
    region: str | None = None
    project: str | None = None
    aws_profile: str | None = None
    scope: str | None = None
    quirks: dict[str, Any] = {}
    models: dict[str, dict[str, Any]] = {}  # fields of `ModelProfile`, by the model's id

    def __post_init__(self) -> None:
        own = CLOUD_FIELDS.get(self.cloud or "", ())
        for cloud, fields in CLOUD_FIELDS.items():
            if idle := [name for name in fields if getattr(self, name) and name not in own]:
                raise ValueError(f'`{idle[0]}` is for a provider with cloud = "{cloud}"')


class WebSettings(Struct, frozen=True, forbid_unknown_fields=True):
    private_hosts: tuple[str, ...] = ()
    search_url: str = ""
