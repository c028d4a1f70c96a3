"""What the wording of a request says about the work. Where it says nothing, the model chooses."""

import re
from pathlib import PurePosixPath

_CLAUSE = r"(?:^|[.,;:!?]\s+|\n|\b(?:and|then|please|also|now|you)\s+)"
_VERBS = """add adjust allow append bump change comment convert correct create decrease delete
disable document double drop edit enable ensure extract fix guard handle implement increase insert
let lower make(?!.sure) modify move prevent put raise reduce refactor reject remove rename repair
replace reverse rewrite set simplify sort stop swap switch toggle turn update wrap write"""
_CHANGE = re.compile(
    rf"{_CLAUSE}(?:{'|'.join(_VERBS.split())}|get .* (?:pass|work|green)\w*)\b(?!\(|\.\w)",
    re.IGNORECASE,
)
_WISH = re.compile(r"\b(?:should|must|needs? to|ought to)\b")
_QUESTION = re.compile(
    r"^(?:what|which|who|where|when|why|how|is|are|does|do|explain|describe|tell|show|list"
    r"|summari[sz]e|count|review)\b|\?\s*$",
    re.IGNORECASE,
)
_RUN = re.compile(rf"{_CLAUSE}(?:run|execute)\b", re.IGNORECASE)
_OUTPUT = re.compile(r"\b(?:prints?|outputs?|pass(?:es|ing)?|fail(?:s|ing)?)\b", re.IGNORECASE)
_FAILURE = re.compile(r"\b(?:crash|fail|traceback|blows up|exception|\w+error)", re.IGNORECASE)
_FAILING_TESTS = re.compile(r"\b(?:fail|pass|fix|green|broke)", re.IGNORECASE)
_TESTS = re.compile(r"(?:\b|_)(?:unit|py)?tests?(?:\b|_)", re.IGNORECASE)
_NEW_TESTS = re.compile(
    r"\b(?:add|write|create|update|rename|remove|delete)(?: (?:a|an|the|some|new|unit|more))* "
    r"tests?\b",
    re.IGNORECASE,
)
_FILE = re.compile(
    r"(?<![\w./-])(?:\./)?((?:[\w.-]+/)*(?:[\w.-]*\.(?:py|jsx?|mjs|tsx?|json|toml|ya?ml|ini|cfg"
    r"|conf|md|rst|txt|csv|sh|html|css|go|rs|rb|java|c|h|cpp|sql|xml|log|gitignore)|Makefile"
    r"|Dockerfile))(?![\w/-]|\.\w)"
)
_FILE_OPERATION = re.compile(
    rf"{_CLAUSE}(?:(?:delete|remove|rename|move|copy)(?: the| all)?(?: \w+)?? "
    rf"(?:files?\b|folder|directory|`?(?-i:{_FILE.pattern}))|(?:create|make) an? (?:new |empty )?"
    r"(?:folder|directory))",
    re.IGNORECASE,
)
_COMMAND = re.compile(
    r"\b(?i:run|execute)\b[^`\n]*?(?:`([^`\n]+ [^`\n]+)`|(?<![\w./-])((?:(?:python3?|sh|bash|node)"
    r" (?=\S*[-./])|(?:npm|cargo|git) |(?=pytest\b|\./))[^\s,`]+?(?: [^\s,`]+?)*?)"
    r"(?=[,;:]\s|\.?$|\.\s| and | then | to ))"
)
_FILLER = """a all an and are as at be by do does file for from function how i in instead is it
me my not of on or should so that the then this to use what which with"""


class TaskWording:
    def __init__(self, text: str) -> None:
        self.text = text.strip()
        ask = self.text.partition("\n\n")[0]  # what follows is often pasted or piped in
        self.files = list(dict.fromkeys(_FILE.findall(ask)))
        self.words = set(re.findall(r"\w+", _FILE.sub(" ", ask))) - set(_FILLER.split())
        asks = bool(_QUESTION.search(ask))
        self.moves_files = bool(_FILE_OPERATION.search(ask))
        self.changes = self.moves_files or bool(
            _CHANGE.search(ask) or (not asks and _WISH.search(ask))
        )
        self.edits_tests = bool(_NEW_TESTS.search(ask))
        tests = bool(_TESTS.search(ask)) and not self.edits_tests
        self.mends_tests = tests and self.changes and bool(_FAILING_TESTS.search(ask))
        self.runs = bool(_RUN.search(ask)) or (
            asks and not self.changes and bool(_OUTPUT.search(ask) and (tests or self.files))
        )
        given = _COMMAND.search(ask) if self.runs else None
        self.command = given and (given[1] or given[2])
        if given and not given[1] and {*given[2].split()} & {*_FILLER.split(), "using"}:
            self.command = None  # prose after all, as in "run sh x.sh with care"
        self.runs_tests = tests and (self.runs or self.mends_tests)
        self.mends_crash = self.changes and not tests and self._mentions("fix|repair")
        self.mends_crash &= bool(_FAILURE.search(ask))
        # It tells what is wrong, and leaves the cause to be found.
        opening = re.split(r"[.!?]\s", ask)[0]
        self.describes_fault = self._mentions("fix|bug|repair") or not (
            _CHANGE.search(opening) or _WISH.search(opening)
        )
        self.only_asks = asks and not (self.changes or self.runs)
        self.renames, self.relocates = self._mentions("rename"), self._mentions("move")
        self.removes = self._mentions("remove|delete|drop|rewrite|refactor|simplify|merge|inline")
        self.displaces = self.removes or self._mentions("rename|move|extract|replace")
        self.creates = self._mentions("create|write|new")

    def _mentions(self, verbs: str) -> bool:
        return any(word.lower() in verbs.split("|") for word in self.words)

    def names(self, path: str) -> bool:
        return any(f"/{path}".endswith(f"/{file}") for file in self.files) or (
            path in self.words or PurePosixPath(path).stem.upper() in {"README"} & self.words
        )


def is_test(path: str) -> bool:
    return bool(re.search(r"(?:^|/)(?:tests?|spec)[/_.]|[._](?:test|spec)\.\w+$", path))
