"""What each model takes. A model with no row takes everything."""

import re
from dataclasses import dataclass, replace
from functools import cache


@dataclass(frozen=True)
class Model:
    maker: str = "compatible"
    efforts: str = "none minimal low medium high xhigh max"
    output_tokens: int | None = None
    images: bool = True
    image_count: int | None = None
    sampling: bool = True
    # OpenAI
    reasons: bool = False
    chat_tools_refused: str = "never"  # or "with an effort", or "unless the effort is none"
    # Anthropic
    thinking: str = "adaptive enabled disabled between_tools"
    hides_thinking: bool = False  # unless `display` asks for it
    binds_thinking: bool = False
    forced_tools: bool = True
    prefill: bool = True
    # DeepSeek
    thinks_unasked: bool = True
    # Google
    signs_calls: bool = False


_GPT = Model("openai", efforts="")
_GPT_5 = Model("openai", output_tokens=128_000, reasons=True, sampling=False)
_GPT_5_4 = replace(
    _GPT_5, efforts="none low medium high xhigh", chat_tools_refused="with an effort"
)
_GPT_5_6 = replace(
    _GPT_5,
    efforts="none low medium high xhigh max",
    chat_tools_refused="unless the effort is none",
)
_CLAUDE_4 = Model("anthropic", "", 64_000, image_count=100, thinking="enabled disabled")
_CLAUDE_4_6 = Model(
    "anthropic", "low medium high max", 128_000, thinking="adaptive enabled disabled", prefill=False
)
_CLAUDE_5 = replace(
    _CLAUDE_4_6,
    efforts="low medium high xhigh max",
    thinking="adaptive disabled",
    sampling=False,
    hides_thinking=True,
)
_CLAUDE_5_5 = replace(_CLAUDE_5, thinking="adaptive", binds_thinking=True, forced_tools=False)
_GEMINI_3 = Model("gemini", "minimal low medium high", 65_536, signs_calls=True)

# The first pattern that matches the start of the id wins.
MODELS = {
    # console.groq.com/docs/reasoning, as quoted in github.com/theopenco/llmgateway/pull/3422
    "gpt-oss": Model(efforts="low medium high", images=False),
    # Efforts: learn.microsoft.com/en-us/javascript/api/@azure/ai-projects/reasoningeffort up to
    # 5.2, and docs.comfy.org/zh/built-in-nodes/OpenAIChatNodeV2 from 5.5. Output:
    # vercel.com/ai-gateway/models/gpt-6.2-sol.md. The limits of older models are hearsay.
    r"gpt-3\.5": replace(_GPT, output_tokens=4096, images=False),
    "gpt-4o": replace(_GPT, output_tokens=16_384),
    r"gpt-4\.1": replace(_GPT, output_tokens=32_768),
    r"gpt-5(\.\d)?-chat": Model("openai", output_tokens=16_384),
    "o3-mini": replace(_GPT_5, efforts="low medium high", output_tokens=100_000, images=False),
    r"o[134]\b": replace(_GPT_5, efforts="low medium high", output_tokens=100_000),
    "gpt-5-pro": replace(_GPT_5, efforts="high", output_tokens=None),
    r"gpt-5(-|$)": replace(_GPT_5, efforts="minimal low medium high"),
    r"gpt-5\.1-codex-max": replace(_GPT_5, efforts="low medium high xhigh"),
    r"gpt-5\.1": replace(_GPT_5, efforts="none low medium high"),
    r"gpt-5\.\d-pro": replace(_GPT_5_4, efforts="medium high xhigh"),
    r"gpt-5\.[23]": replace(_GPT_5, efforts="none low medium high xhigh"),
    r"gpt-5\.[45]": _GPT_5_4,
    r"gpt-5\.6|gpt-6-(sol|luna)|gpt-6\.1-terra": _GPT_5_6,
    "gpt-6": replace(_GPT_5_6, efforts="low medium high xhigh max"),
    # platform.claude.com/docs/en/models/sonnet-5-5/whats-new-sonnet-5-5, the overviews beside it,
    # and build-with-claude/preserved-thinking/fix-bound-to-a-different-conversation.md. Which
    # models can stop thinking: docs.apiyi.com/en/live/2026-11/claude-thinking-guide-refresh.
    # The rows before 5 are hearsay.
    "claude-opus-4-(0|1|2025)": replace(_CLAUDE_4, output_tokens=32_000),
    "claude-opus-4-5": replace(_CLAUDE_4, efforts="low medium high"),
    "claude-(sonnet|haiku)-4-(0|5|2025)": _CLAUDE_4,
    "claude-(sonnet|opus)-4-6": _CLAUDE_4_6,
    "claude-sonnet-5-[56]": replace(_CLAUDE_5_5, thinking="adaptive between_tools"),
    "claude-haiku-5-5": replace(_CLAUDE_5_5, thinking="adaptive disabled", forced_tools=True),
    "claude-opus-5-[56]|claude-(fable|mythos)-5-[12]": _CLAUDE_5_5,
    "claude-(fable|mythos)-5": replace(_CLAUDE_5, thinking="adaptive"),
    "claude-opus-4-[78]|claude-(opus|sonnet)-5": _CLAUDE_5,
    # ai.google.dev/gemini-api/docs/thought-signatures, vercel.com/ai-gateway/models/
    # gemini-3.8-flash, and apidog.com/blog/gemini-3-7-to-3-8-flash-migration-guide
    r"gemini-3\.[78]": replace(_GEMINI_3, efforts="low medium high"),
    "gemini-3": _GEMINI_3,
    # api-docs.deepseek.com/guides/thinking_mode.md, and public recordings of its answers
    "deepseek-chat": Model("deepseek", images=False, thinks_unasked=False),
    "deepseek-(v4-pro|v4-flash$|reasoner)": Model(
        "deepseek", "minimal low medium high xhigh max", images=False
    ),
    # docs.mistral.ai/capabilities/reasoning/adjustable, and for the models that take no effort
    # github.com/NousResearch/hermes-agent/issues/11243
    "mistral-(medium-3-5|small-2603)": Model("mistral", "none high"),
    "mistral-large-2": Model("mistral", ""),
    "codestral": Model("mistral", "", images=False),
}


@cache
def model_named(name):
    """The row for an id, which a gateway or a cloud may have put its vendor in front of."""
    name = re.sub(r"^.*(/|anthropic\.)", "", name)
    name = name.replace(".", "-") if name.startswith("claude") else name
    return next((row for pattern, row in MODELS.items() if re.match(pattern, name)), Model())
