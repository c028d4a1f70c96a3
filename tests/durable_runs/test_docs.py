import shlex

from support.docs import blocks
from support.durable import result, run

PAGE = "docs/durable.md"


def test_the_first_example(project):
    project.user.write("publish.agent", blocks(PAGE, "agentlang")[0])
    for step in blocks(PAGE, "console")[0].split("$ elelem ")[1:]:
        command, _, shown = step.partition("\n")
        ended = project.elelem(*shlex.split(command))
        assert ended.stderr + ended.stdout == shown


def test_the_idempotency_key(project):
    project.user.write("tasks.py", blocks(PAGE)[0])
    main = "pipeline main() -> String { let sent = send(); return sent; }"
    project.user.write("flow.agent", "task send() -> String {}" + main)
    assert result(project.elelem(*run("main", run_id="moss"))) == "sent as moss:1"
