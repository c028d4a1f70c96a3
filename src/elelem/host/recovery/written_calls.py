"""Tell a tool call that a model wrote as text from an answer that quotes or explains one."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping

Parameters = Mapping[str, Collection[str]]  # their names, for each tool that is offered

# Each is followed by what a call holds, so the bare name of a mark is none.
_MARKS = re.compile(
    r"""<(?:[\w-]+:)?(?:tool_calls?|tool_use|tool_code|function_calls?|toolcall)>\s*[\w<{\[]
    | <function(?:=|\s+name=)["']?[\w.-]+
    | <(?:\w+:)?invoke\s+name=
    | \[TOOL_(?:CALLS|REQUEST)\]\s*(?:[\[{]|[\w.-]+\s*[\[{])
    | (?:<\|(?:start|channel)\|>[\w ]*|\b(?:assistant)?(?:commentary|analysis)\ )to=functions\.\w
    | ^to=functions\.\w
    | <\|(?:python_tag|tool_calls?(?:_section)?_(?:begin|start)|tool_call)\|>\s*[\w<{\[]
    | <\uff5c(?:tool\u2581calls?\u2581begin\uff5c>|DSML\uff5c)""",
    re.VERBOSE | re.IGNORECASE | re.MULTILINE,
)
_FENCE = re.compile(r"(?ms)^ {0,3}(`{3,}|~{3,})[^\n`]*\n(.*?)(?:^ {0,3}\1[`~]*[ \t]*$|\Z)")
_QUOTED = re.compile(r"(?m)``[^\n]{1,2000}?``|`[^`\n]{1,2000}`|^ {0,3}>.*")
_JSON_START = re.compile(r"""(?m)(?:^[ \t]*|(?<=[.:] ))(?:\[\s*)?\{\s*["']""")
_NAME_KEYS = "name|tool|tool_name|function|action|recipient_name"
_ARGUMENT_KEYS = "arguments|args|parameters|params|input|tool_input|action_input"
_ALSO_MARKUP = ("code", "context", "list", "search", "task")  # tools, and tags around plain text
_SCHEMA = r'"properties"\s*:|"type"\s*:\s*"object"'
_SHOWING = re.compile(
    r"(?i)\b(?:examples?|e\.g|for instance|such as|like (?:this|so)|looks? like|formats?|syntax"
    r"|would|means|parse[sdr]?|emits?|writes|wrote|sends|returns|returned|contains|expects)\b"
)
_INTENDING = re.compile(
    r"(?i)\b(?:I(?:'|\u2019| wi)ll|I(?:'|\u2019| a)m going to|(?:I|we) (?:need to|should|must)"
    r"|let(?: me|'s| us)|calling|running|reading)\b(?! (?:show|explain|illustrate|give))"
)
_REACH = 300  # characters before a call that say whether it is meant
_LONGEST_END = 1 << 20  # characters of a reply that are looked at


def is_a_call(text: str, tools: Parameters) -> bool:
    """A call stands alone or is announced. One in quotes, or with an explanation, is shown."""
    text = text.replace("\r\n", "\n").rpartition("</think>")[2].strip()[-_LONGEST_END:]
    if re.fullmatch(rf"(?s)\[(?:{_any_of(tools)})\(\w+=.*\)\]", text):  # as Llama writes them
        return True
    fences = list(_FENCE.finditer(text))
    if fences and fences[-1].end() == len(text):
        before, inside = _FENCE.sub("", text).strip(), fences[-1][2].strip()
        is_labelled = re.match(r" *[`~]+tool_(?:code|call)\b", fences[-1][0])  # as Gemma does
        is_call = is_labelled or _start_of_a_call(inside, tools) == 0
        if is_call and (not before or _is_announced(before)):
            return True
    prose = _FENCE.sub("\n", text)
    if _start_of_a_call(prose, tools) == 0:
        return _ends_like_a_call(prose) or not _SHOWING.search(_last_words(prose))
    prose = _QUOTED.sub("code", prose)
    if (start := _start_of_a_call(prose, tools)) is None:
        return False
    before = prose[:start]
    if _is_announced(before):
        return _ends_like_a_call(prose) or before.rstrip(" ").endswith("\n")
    # Plain JSON may be anything.
    is_marked = prose[start] == "<" or bool(_MARKS.match(prose, start))
    return is_marked and _ends_like_a_call(prose) and not _SHOWING.search(before[-_REACH:])


def _start_of_a_call(text: str, tools: Parameters) -> int | None:
    starts = [found.start()] if (found := _MARKS.search(text)) else []
    for name, parameters in tools.items():
        if f"<{name}" in text and (found := re.search(_as_a_tag(name, parameters), text)):
            starts.append(found.start())
    if found := _JSON_START.search(text):
        names, data = _any_of(tools), text[found.start() :]
        named = rf"""["'](?:{_NAME_KEYS})["']\s*:\s*["'](?:functions\.)?(?:{names})["']"""
        has_arguments = re.search(rf"""["'](?:{_ARGUMENT_KEYS})["']\s*:""", data)
        is_a_definition = re.search(_SCHEMA, data) and '"description"' in data
        is_bare = re.fullmatch(rf"\s*\{{\s*{named}\s*\}}\s*", data)
        if is_bare or (re.search(named, data) and has_arguments and not is_a_definition):
            starts.append(found.start())
    return min(starts, default=None)


def _as_a_tag(tool: str, parameters: Collection[str]) -> str:
    """A pattern for the tool's name as a tag, with arguments as elements, attributes or JSON."""
    name = re.escape(tool)
    argument = rf"(?:\w{{1,20}}_)?(?:{_any_of([*parameters, 'arg', 'parameter'])}|{_ARGUMENT_KEYS})"
    forms = [rf">\s*<{argument}[\s>]", rf"\s+{argument}=", rf">\s*</{name}>", r"\s*/>"]
    forms.append(rf'>\s*\{{\s*"{argument}"')
    if tool not in _ALSO_MARKUP:
        forms.append(rf">[^<]+</{name}>")
    return f"<{name}(?:{'|'.join(forms)})"


def _any_of(tools: Collection[str]) -> str:
    return "|".join(map(re.escape, tools))


def _is_announced(before: str) -> bool:
    paragraph = before.strip().rpartition("\n\n")[2][-_REACH:]
    intentions = list(_INTENDING.finditer(paragraph))
    if not intentions:
        return False
    sentence, *later = re.split(r"[.!?]\s+", paragraph[intentions[-1].end() :])
    lead_in = later[-1] if later else sentence if sentence.endswith(":") else ""
    return not _SHOWING.search(lead_in)


def _last_words(text: str) -> str:
    return text[max(map(text.rfind, ">}]")) + 1 :]


def _ends_like_a_call(text: str) -> bool:
    return not _last_words(text).strip()
