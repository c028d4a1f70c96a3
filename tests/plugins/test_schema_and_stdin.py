import json
import os
import subprocess
import sys

import pytest

from elelem.verbs import piped_input
from support.agent import call, say

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


@pytest.fixture
def ask(user):
    user.write("schema.json", "\ufeff" + json.dumps(SCHEMA))
    return lambda: user.run("ask", "--schema", "schema.json", "Count them.")


def test_only_fitting_json_is_printed_also_after_an_approval(user, model, ask):
    replies = say('{"n": "two"}'), say('Here:\n```json\n{"n": 2, "s": "\\u009b"}\n```')
    server = model(call("write", path="a", content=""), *replies)
    waiting = ask()
    assert (waiting.returncode, waiting.stdout) == (3, "")
    result = user.run("approve")
    assert result.returncode == 0 and json.loads(result.stdout) == {"n": 2, "s": "\x9b"}
    assert "required" in str(server.requests[0].body) and "$.n" in str(server.requests[2].body)


def test_with_json_the_value_is_the_last_line(user, model, ask):
    model(say('```json\n{"n": 2}\n```'))
    last = user.run("ask", "--json", "--schema", "schema.json", "Count.").stdout.splitlines()[-1]
    assert json.loads(last) == {"type": "answer", "value": {"n": 2}}


def test_a_reply_that_never_fits_is_not_printed(model, ask):
    server = model(*[say("Two.")] * 3)
    result = ask()
    assert (result.returncode, result.stdout, len(server.requests)) == (1, "", 3)
    assert result.stderr.startswith("elelem: the reply does not fit the schema")


@pytest.mark.parametrize("text", [None, "{", "[]", '{"type": "word"}', "{}".encode("utf-16")])
def test_a_bad_schema_is_named(tmp_path, text):
    from elelem.host.errors import UsageError
    from elelem.verbs.schema_answer import SchemaAnswer

    if text:
        (tmp_path / "s.json").write_bytes(text.encode() if isinstance(text, str) else text)
    with pytest.raises(UsageError, match=r"--schema .*s\.json: "):
        SchemaAnswer.from_file(str(tmp_path / "s.json"))


READER = f"""
import {piped_input.__name__} as piped
piped._QUIET_SECONDS = piped._MORE_FOR_A_LAUNCHER = 0
print(repr(piped.piped_input(may_skip=True)))
"""


@pytest.mark.parametrize("has_a_producer", [False, True])
def test_a_silent_pipe_is_waited_for_only_if_another_program_holds_it(has_a_producer):
    read, write = os.pipe()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    producer = has_a_producer and subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=write)
    with subprocess.Popen([sys.executable, "-c", READER], stdin=read, **pipes) as reader:
        said = reader.stderr.readline()
        os.close(read), os.close(write)
        if producer:
            producer.communicate(b"late")
        assert reader.stdout.read() == ("'late'\n" if producer else "''\n")
    assert said.startswith("Waiting" if producer else "Nothing came")


def test_a_wait_for_the_rest_of_the_input_is_explained():
    read, write = os.pipe()
    os.write(write, b"one ")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", READER], stdin=read, **pipes) as reader:
        said = reader.stderr.readline()
        os.write(write, b"two")
        os.close(read), os.close(write)
        assert reader.stdout.read() == "'one two'\n" and "the rest" in said
