"""The fixed opening of every prompt, and the grammars that hold the model's replies.

The opening is computed once and kept on disk. Every other token costs a twentieth of a second.
"""

import json
from collections.abc import Iterable

from msgspec.structs import replace

from elelem.base.text import fenced
from elelem.engine.messages import Message

SYSTEM = """You are a careful programmer. Do just what is asked, and keep all else as it is.
A plan has one line, in English, for each thing that a request asks for:
answer: a question
run: a command or a program to run
fix: failing tests or a crash
change: lines in a file to change
add: something new to put in a file
remove: lines to take out of a file
rename: old name -> new name
move: file or function -> new place
create: a new file
delete: a whole file"""

REWRITE = "Write these lines again, with the change made."
WHICH_PART, WHICH_COMMAND = "Which part must change?", "Which command does that?"
ANSWER = "Reply briefly, in the language of the request."
BLOCK = r"""root ::= "```" language (("`" "`"?)? ([^`\n] [^\n]*)? "\n")* "```" "\n"?
language ::= [a-z]{0,12} "\n"
"""
LONG_BLOCK = r"""root ::= "````" language (("`" ("`" "`"?)?)? ([^`\n] [^\n]*)? "\n")* "````" "\n"?
language ::= [a-z]{0,12} "\n"
"""
# Left free, the model tends to open a reply with the plan's word, "answer:".
REPLY = r'root ::= ([^a] | "a" ([^n] | "n" [^s])) [^\x00]*'
PATH = r"""root ::= ([a-z]+ "/")? ([a-zA-Z0-9_-]{2,24} "." kind | "Dockerfile" | "Makefile")
kind ::= "py" | "js" | "ts" | "go" | "rs" | "sh" | "md" | "txt" | "json" | "toml" | "yml" | "html"
"""
COMMAND = r'root ::= "$ " [^ \n`] [^\n`]* "\n"?'


def one_of(choices: Iterable[str]) -> str:
    return "root ::= " + " | ".join(json.dumps(each, ensure_ascii=False) for each in choices)


def plan_request(request: str) -> str:
    return f"Request: {request}\nPlan?"


def _rewriting(path: str, old: str, request: str, new: str) -> tuple[str, str]:
    return f"{path}\n{fenced(old)}\n\nRequest: {request}\n{REWRITE}", fenced(new)


_WORK = (
    (
        "Files: tools/size.js\n\nRequest: Run size.js on a.png and tell me the width.\n"
        + WHICH_COMMAND,
        "$ node tools/size.js a.png",
    ),
    (
        f"$ sh df.sh\nused 12\nfree 85\n\nRequest: Quanto spazio è libero?\n{ANSWER}",
        "Lo spazio libero è 85.",
    ),
    (f"$ sh jobs.sh\n7\n\nRequest: How many jobs are waiting?\n{ANSWER}", "7 jobs are waiting."),
    _rewriting(
        "shop.ini",
        "[hours]\n; local time\nopens = 9\ncloses = 17\n\n[till]\nfloat = 90",
        "Der Laden soll um 20 Uhr schließen.",
        "[hours]\n; local time\nopens = 9\ncloses = 20\n\n[till]\nfloat = 90",
    ),
    _rewriting(
        "shapes.py",
        "import math\n\n\ndef circle(r):\n    return math.pi * r**2",
        "Add square(side).",
        "import math\n\n\ndef circle(r):\n    return math.pi * r**2\n\n\n"
        "def square(side):\n    return side**2",
    ),
)
_PLANS = (
    ("¿Qué base de datos usa el servidor?", "answer: which database the server uses"),
    ("Lance tools/size.js et donne-moi la largeur.", "run: tools/size.js"),
    ("Die Tests schlagen fehl. Bitte beheben.", "fix: the tests"),
    ("把 app.yaml 里的日志级别从 info 改成 warn", "change: log level to warn in app.yaml"),
    ("Rinomina la funzione calc in compute ovunque.", "rename: calc -> compute"),
    ("Write a script bin/up.sh that prints the date.", "create: bin/up.sh"),
    ("Apague o arquivo old/notes.txt.", "delete: old/notes.txt"),
    ("Lösche die Funktion dump aus io.py.", "remove: function dump from io.py"),
    (
        "last() in seq.go skips the final item. Fix it, and note that in NEWS.md.",
        "change: last() in seq.go must not skip the final item\nadd: a note to NEWS.md",
    ),
    ("Déplace faq.md dans le dossier docs et corrige les liens.", "move: faq.md -> docs/"),
    ("Tools:\nforecast: Tell the weather.\n\nWill it rain in Oslo?", "use: forecast"),
    ("sync.py 一运行就报错，请修复", "fix: the crash of sync.py"),
    ("Crea una función area(r) en geo.js.", "add: function area(r) to geo.js"),
    ("Sposta parse da a.py a b.py.", "move: parse -> b.py"),
    ("Do the tests pass? How many are there?", "run: the tests"),
    ("In db.py, what does connect() return on a timeout?", "answer: what connect() returns"),
    ("O frete deve ser grátis acima de 50.", "change: shipping must be free above 50"),
    ("Was gibt calc.py aus?", "run: calc.py"),
    (
        "Il nome ora è Deli: aggiorna le impostazioni e la guida.",
        "change: name to Deli in the settings\nchange: name to Deli in the guide",
    ),
)
_TURNS = [*_WORK, *((plan_request(request), plan) for request, plan in _PLANS)]
*_EARLIER, _LAST = (m for q, a in _TURNS for m in (Message.user(q), Message.assistant(a)))
OPENING = (*_EARLIER, replace(_LAST, cache="long"))
