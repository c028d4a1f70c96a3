"""Have an installed release write one store of each kind, and note what it says of them.

PYTHONPATH=tests python tests/promises/stores/capture.py RELEASE_VENV tests/promises/stores/vN
"""

import json
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from promises.stores.scenes import (
    AFTER_THE_STOP,
    NEUTRAL_FOLDER,
    as_json,
    calls,
    contents,
    stopped_run,
    succeed,
)

from support.cli import User, link_programs
from support.mock_llm import MockLLM

GREETER = """
def register(registry):
    registry.verb("greet", lambda words: print("hello from the project"), description="greet")
"""
STAMP = '''
def stamp(text: str) -> str:
    """Stamp a text."""
    return f"stamped {text}"

def register(registry):
    registry.setup("stamp", lambda session: session.toolbox.add(stamp))
'''
USER_SETTINGS = """\
version = 1
provider = "work"
model = "users-model"
effort = "high"
context_window = 54321
system_prompt = "Speak like a sailor."
check_retries = 1
check_timeout = 2
max_rounds = 9
max_cost = 2.5
network = true
add_dirs = ["~/notes"]

[permissions]
allow = ["edit(src/**)", "shell(sleep *)", "shell(echo *)"]
ask = ["shell(echo ask *)"]
deny = ["read(secrets/**)"]

[shell]
timeout = 0.3
max_timeout = 30
forbidden = ["terraform apply"]
operators = false
sandbox = "landlock"
pass_env = ["DEPLOY_TOKEN"]

[plugins]
disable = ["mcp"]

[providers.work]
protocol = "openai-chat"
base_url = "http://127.0.0.1:PORT"
url_env = "WORK_LLM_URL"
default_path = "/team/v1"
default_port = 8080
key_env = "WORK_LLM_KEY"
model = "providers-model"
context_window = 131072
window_env = "WORK_LLM_WINDOW"
headers = { x-team = "search" }
timeout = 60
start_timeout = 30
attempts = 1
quirks = { stream_usage = false }

[providers.anthropic]
base_url = "http://127.0.0.1:PORT"
token_env = "WORK_LLM_KEY"
streaming = false

[web]
private_hosts = ["127.0.0.1:PORT"]
search_url = "http://127.0.0.1:PORT/search"

[greeter]
greeting = "ahoy"
"""
PROJECT_SETTINGS = """\
version = 1
model = "projects-model"
check = "sh check.sh"
max_rounds = 3

[permissions]
allow = ["shell(pwd *)"]
deny = ["edit(*.lock)"]

[shell]
forbidden = ["make deploy"]

[plugins]
disable = ["skills"]

[greeter]
whom = "crew"
"""
CHECK = """\
test -e broken || exit 0
if test -e tried; then sleep 20; exit 0; fi  # passes, unless check_timeout ends it
touch tried
exit 1
"""
SETTINGS_PLUGIN = """
import json

def register(registry):
    def show(words):
        with registry.host.session() as session:
            print(json.dumps([session.window.size, session.settings.tables["greeter"]]))

    registry.verb("show", show, description="show")
    registry.service("prices", lambda: lambda provider, model, usage: usage.output_tokens / 100)
"""
JOTTERS = """
from elelem.delegates import Agent, Report

class Jotter(Agent):
    name = "jotter"

    async def work(self, job):
        (job.folder / "prompt.txt").write_text(job.prompt)
        job.note("write", "prompt.txt")
        return Report(summary="Noted.")

class Scribe(Jotter):
    name = "scribe"

def register(registry):
    registry.get_service("delegates").add(Jotter())
    registry.get_service("delegates").add(Scribe())
"""
PUBLISH = """
task work(label: String) -> String {}
task approve(question: String) -> Obj{approved: Bool, feedback: String} {}
task shell(command: String) -> Obj{ok: Bool, output: String} {}

pipeline main(topic: String) -> List[String] {
  let first = work(topic);
  let both = parallel map side in ["left", "right"] work(side);
  let answer = approve("Publish " + first + "?");
  if answer.approved {
    let last = work("last");
    let ran = shell("printf published");
    return [first, last, ran.output];
  }
  return both;
}

pipeline short(topic: String) -> String { let only = work(topic); return only; }
"""
TASKS = """
from pathlib import Path
from elelem.agentlang import current_call

def work(args, agent):
    with Path(__file__).with_name("calls.log").open("a") as log:
        log.write(f"{args['label']} {current_call().idempotency_key}\\n")
    return args["label"].upper()

def register(registry):
    registry.register_task("work", work)
"""


def talk(user, turns, *arguments, **options):
    with MockLLM(turns) as server:
        user.use(server)
        succeed(user, *arguments, **options)
    return [request.body for request in server.requests]


def paused_run(user):
    python = Path(user.program).with_name("python")
    turns = (
        calls(("list_branches", {}), ("fetch_remote", {}), text="Looking.", usage=[10, 1]),
        calls(("delete_branch", {"name": "old"}), ("keeper", {"task": "wip"}), usage=[20, 2]),
        calls(("list_branches", {}), usage=[30, 3]),
        calls(("delete_branch", {"name": "wip"}), usage=[40, 4]),
    )
    with MockLLM(turns) as server:
        saved = stopped_run(python, user, "stop", server)
    user.write("stopped.json", saved)
    with MockLLM(AFTER_THE_STOP) as server:
        outcome = json.loads(stopped_run(python, user, "resume", server, saved))
    return {"outcome": outcome, "sent": [request.body["messages"] for request in server.requests]}


def conversations(user):
    user.write(".agents/plugins/greeter.py", GREETER)
    user.write("stamp.py", STAMP)
    user.write("notes.txt", "naïve ☃\n")
    user.write("~/shared/far.txt", "from afar\n")
    succeed(user, "trust")

    turns = (
        calls(("read", {"path": "notes.txt"}), ("read", {"path": "absent.txt"}), text="Looking."),
        {"text": "It says naïve ☃. " * 40},
        {"text": "We read the notes."},
        {"text": "You are welcome."},
    )
    talk(user, turns, "--model", "any-id", input="Read the notes\n/compact\nThanks\n")
    finished = as_json(user, "history", "export")

    flags = (
        *("--model", "first-model", "--effort", "low", "--system-prompt", "Be kind."),
        *("--check", "grep -q edited notes.txt", "--plugin", "stamp.py"),
        *("--add-dir", str(user.home / "shared")),
    )
    turns = (
        calls(("read", {"path": "notes.txt"})),
        calls(("write", {"path": "notes.txt", "content": "edited\n"}), ("stamp", {"text": "it"})),
    )
    talk(user, turns, "ask", *flags, "Edit the notes", status=3)
    waiting = as_json(user, "history", "export")

    turns = (
        calls(("task", {"prompt": "Write child.txt"})),
        calls(("write", {"path": "child.txt", "content": "by the sub-agent\n"})),
    )
    talk(user, turns, "ask", "--model", "any-id", "Get help", status=3)
    nested = as_json(user, "history", "export")
    return {"finished": finished, "waiting": waiting, "nested": nested}


def snapshots(user):
    user.write("text.txt", "one\ntwo\nthree\n")
    user.write("windows.txt", b"\xef\xbb\xbfone\r\ntwo\r\n\xff")
    user.write("binary.dat", bytes(range(256)))
    user.write("run.sh", "echo hi\n").chmod(0o750)
    user.write("deep/er/naïve ☃.txt", "private\n").chmod(0o600)
    user.write("becomes-a-folder", "a file\n")
    user.write(".gitignore", "*.log\n")
    user.write("ignored.log", "covered once it is edited\n")
    (user.project / "empty").mkdir(0o700)
    (user.project / "link").symlink_to("text.txt")
    command = (
        "rm -r binary.dat deep becomes-a-folder empty; chmod 644 run.sh; ln -sf run.sh link; "
        "mkdir becomes-a-folder; echo new > becomes-a-folder/new.txt"
    )
    first = calls(
        ("edit", {"path": "text.txt", "old": "two", "new": "2"}),
        ("edit", {"path": "windows.txt", "old": "two", "new": "2"}),
        ("edit", {"path": "ignored.log", "old": "covered", "new": "changed"}),
        ("shell", {"command": command}),
    )
    second = calls(("write", {"path": "text.txt", "content": "all new\n"}))
    turns = []
    for used, prompt in ((first, "Change much"), (second, "Change little")):
        before = contents(user.project)
        talk(user, [used, {"text": "Done."}], "ask", *(["-c"] if turns else []), "--yes", prompt)
        turns.append({"prompt": prompt, "before": before, "diff": succeed(user, "diff")})
    return {"turns": turns}


def settings(user):
    user.write("~/.agents/elelem.toml", USER_SETTINGS)
    user.write("~/.agents/plugins/show.py", SETTINGS_PLUGIN)
    user.write("~/notes/far.txt", "from afar\n")
    user.write(".agents/elelem.toml", PROJECT_SETTINGS)
    user.write("secrets/plan.txt", "the secret plan\n")
    user.write("check.sh", CHECK)
    succeed(user, "trust")
    return {}


def lessons_and_stats(user):
    user.write("~/.agents/plugins/jotters.py", JOTTERS)
    for task, agent, check, status in (
        ("mend the date parser", "jotter", "echo no leap years; false", 4),
        ("sort the naïve ☃ list", "jotter", "false", 4),
        ("write a changelog", "scribe", "true", 0),
        ("write a readme", "scribe", "true", 0),
    ):
        succeed(user, "code", "-p", "stub", task, "--agent", agent, "--check", check, status=status)
    return {view: as_json(user, view, "--json") for view in ("lessons", "stats")}


def durable_runs(user):
    user.write("publish.agent", PUBLISH)
    user.write("tasks.py", TASKS)
    given = "--plugin", "tasks.py", "--input", '{"topic": "moss"}', "--yes"
    succeed(user, "run", "publish.agent", "short", *given, "--run-id", "ended")
    succeed(user, "run", "publish.agent", "main", *given, "--run-id", "moss", status=3)
    (user.project / "publish.agent").unlink()  # a run keeps its program's text
    return {id: as_json(user, "runs", "show", id, "--json") for id in ("ended", "moss")}


def without_this_machine(member):
    if {"__pycache__", ".cache", "elelem.log"} & set(member.name.split("/")):
        return None
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def capture(scene, release, programs, destination):
    NEUTRAL_FOLDER.mkdir()
    try:
        user = User(NEUTRAL_FOLDER, programs)
        user.program = str(release / "bin/elelem")
        expected = json.dumps(scene(user), indent=1, ensure_ascii=False)
        (destination / f"{scene.__name__}.json").write_text(expected + "\n")
        with tarfile.open(destination / f"{scene.__name__}.tar.gz", "w:gz") as archive:
            for folder in (user.home, user.project):
                archive.add(folder, folder.name, filter=without_this_machine)
    finally:
        shutil.rmtree(NEUTRAL_FOLDER)


def main():
    release, destination = (Path(argument).absolute() for argument in sys.argv[1:])
    destination.mkdir(exist_ok=True)
    os.umask(0o022)
    with tempfile.TemporaryDirectory() as folder:
        programs = link_programs(Path(folder, "bin"))
        scenes = paused_run, conversations, snapshots, settings, lessons_and_stats, durable_runs
        for scene in scenes:
            capture(scene, release, programs, destination)


if __name__ == "__main__":
    main()
