"""`elelem ask` against server-everything. Prints what the model was sent.

    python -m support.mcp_everything TRANSPORT NODE SCRIPT

That server listens on every interface, so this runs where there is only loopback.
"""

import json
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from support.agent import calls, say, wait_until
from support.cli import User, link_programs
from support.mock_llm import MockLLM
from support.service_rules import RULES

PORT = 3001


def is_listening():
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", PORT)) == 0


def main(folder, transport, node, script):
    user = User(folder, link_programs(folder / "bin"))
    entry = {
        "stdio": {"command": node, "args": [script, "stdio"]},
        "streamableHttp": {"url": f"http://127.0.0.1:{PORT}/mcp"},
        "sse": {"type": "sse", "url": f"http://127.0.0.1:{PORT}/sse"},
    }[transport]
    if "url" in entry:  # it ends with the namespace
        subprocess.Popen([node, script, transport], env={"PORT": str(PORT)}, stdout=sys.stderr)
        wait_until(is_listening)
    user.write("~/.agents/mcp.json", json.dumps({"mcpServers": {"all": entry}}))
    tools = calls(
        ("all_echo", {"message": "hé"}),
        ("all_get-sum", {"a": 2, "b": 3}),
        ("all_get-structured-content", {"location": "Chicago"}),
        ("all_get-tiny-image", {}),
        ("all_get-resource-links", {"count": 1}),
        ("all_trigger-long-running-operation", {"duration": 0.2, "steps": 2}),
        ("all_get-sum", {"a": "two"}),
    )
    # The server's PNG has a wrong checksum on its colour profile, which Pillow refuses.
    with MockLLM([tools, say(), say()], rules=RULES.keys() - {"image_decodes"}) as model:
        user.use(model)
        user.run("ask", "--yes", "See @all:demo://resource/dynamic/text/1", check=True)
        asked = model.requests[-1].body
        user.run(input="/mcp all\n/all:args-prompt Paris Texas\n", check=True)
        print(json.dumps([asked, model.requests[-1].body]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), *sys.argv[1:])
