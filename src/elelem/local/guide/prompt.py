"""The fixed opening of every prompt: the tools in few words, and worked examples."""

from typing import Any

from msgspec.structs import replace

from elelem.drivers import ToolSpec
from elelem.engine.messages import Message, ToolCall

SYSTEM = "You are a careful programmer. Do exactly the task, and keep everything else as it is."
TEXT = {"type": "string"}
BLOCK = {"type": "string", "contentMediaType": "text/plain"}


def spec(name: str, description: str = "", /, **properties: Any) -> ToolSpec:
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return ToolSpec(name, description, schema)


TOOLS = (
    spec("read", "Show a file.", path=TEXT),
    spec("search", "Find text in all files.", pattern=TEXT),
    spec("shell", "Run a command.", command=TEXT),
    spec("write", "Write the whole new content of a file.", path=TEXT, content=TEXT),
    spec(
        "edit",
        "Rewrite one function or line of a long file. old is its first line.",
        path=TEXT,
        old=TEXT,
        new=TEXT,
    ),
)
# Built-in tools that a small model cannot use well enough to repay their place in its prompt.
WITHHELD = frozenset(
    {"blocked", "cd", "code", "context", "fetch", "git"}
    | {"interview", "list", "task", "todo", "verify"}
)
MEND = "Find the cause and fix the code."
NEXT = "If the task is done, answer. If not, make the next change."


def _step(name: str, result: str, thought: str = "", **arguments: str) -> tuple[Message, Message]:
    call = ToolCall(f"example_{name}_{len(str(arguments))}", name, arguments)
    return Message.assistant(thought, [call]), Message.result(call.id, result)


EXAMPLES = (
    Message.user("Files: tools/size.js\n\nTask: Run tools/size.js and tell me the width."),
    *_step("shell", "height 12\nwidth 85", command="node tools/size.js"),
    Message.assistant("The width is 85."),
    Message.user(
        "shop.py (long):\n```\nOPENS = 9\n\nclass Shop:\n    def is_open(self, hour):\n"
        "        return OPENS <= hour < 17\n\n    def name(self):\n        return 'Deli'\n```\n\n"
        "Task: The shop should open at 8 and close at 20."
    ),
    *_step("edit", f"Saved shop.py.\n\n{NEXT}", path="shop.py", old="OPENS = 9", new="OPENS = 8\n"),
    *_step(
        "edit",
        f"Saved shop.py.\n\n{NEXT}",
        path="shop.py",
        old="def is_open(self, hour):",
        new="    def is_open(self, hour):\n        return OPENS <= hour < 20\n",
    ),
    Message.assistant("The shop is now open from 8 to 20."),
    Message.user(
        "tax.py:\n```\ndef vat(price):\n    return price * rate\n\nprint(vat(50))\n"
        "rate = 0.2\n```\n\n$ python3 tax.py\nNameError: name 'rate' is not defined\n\n"
        f"Task: Fix tax.py.\n{MEND}"
    ),
    *_step(
        "write",
        "Saved tax.py.\n\n$ python3 tax.py\n10.0\n\nIt works now.",
        "vat is called before rate is set, so rate must come first.",
        path="tax.py",
        content="rate = 0.2\n\ndef vat(price):\n    return price * rate\n\nprint(vat(50))\n",
    ),
    Message.assistant("I moved rate to the top."),
    Message.user(
        "shapes.py:\n```\nimport math\n\ndef circle(r):\n    return math.pi * r**2\n```\n\n"
        "Task: Add the area of a square."
    ),
    *_step(
        "write",
        "Saved shapes.py.",
        path="shapes.py",
        content="import math\n\ndef circle(r):\n    return math.pi * r**2\n\n"
        "def square(side):\n    return side**2\n",
    ),
    replace(Message.assistant("I added square to shapes.py."), cache="long"),
)
