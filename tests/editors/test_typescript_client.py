import json
import shutil
import subprocess
from pathlib import Path

import pytest

from support import npm
from support.agent import call, results, say


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_the_official_typescript_sdk_drives_a_whole_session(user, model, tmp_path):
    installed = npm.install("acp", "@agentclientprotocol/sdk@2.12.1", "zod@4.6.7")
    (tmp_path / "node_modules").symlink_to(installed / "node_modules")
    client = shutil.copy(Path(__file__).with_name("client.mjs"), tmp_path)
    server = model(
        call("write", path="a.txt", content="hello\n"),
        say("Written.", chunk=2),
        call("write", path="b.txt", content="no\n"),
        say("Planned."),
        call("shell", command="echo begun; sleep 600"),
    )
    command = [shutil.which("node"), client, user.program, user.project]
    ran = subprocess.run(command, env=user.env, cwd=user.home, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")  # where the SDK reports what it cannot parse
    seen = json.loads(ran.stdout)

    def texts(updates, kind):
        return [each["content"]["text"] for each in updates if each["sessionUpdate"] == kind]

    [question] = seen["questions"]
    path = user.project / "a.txt"
    assert question["content"] == [{"type": "diff", "path": str(path), "newText": "hello\n"}]
    assert path.read_text() == "hello\n" and "plan mode" in results(server)[-1]
    assert seen["stops"] == ["end_turn", "end_turn", "cancelled"]
    assert "".join(texts(seen["updates"], "agent_message_chunk")) == "Written.Planned."
    assert texts(seen["replayed"], "user_message_chunk") == ["write", "again", "wait"]
    assert seen["exits"] == [0, 0]
