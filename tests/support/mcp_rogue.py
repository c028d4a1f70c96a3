"""A stdio MCP server that does what no SDK would. Its arguments name more tools."""

import json
import os
import signal
import subprocess
import sys
import time


def entry(*tools, **fields):
    return {"command": sys.executable, "args": ["-S", __file__, *tools], **fields}


def call(name, arguments):
    match name:
        case "noise":
            sys.stderr.write("\x1b[2Jnoise\n" * 100_000)
            print("not a message")
        case "die":
            subprocess.Popen(["sleep", "600"])  # keeps the pipes open
            print(f"giving up with {os.environ.get('GIVEN')}", file=sys.stderr, flush=True)
            os._exit(7)
        case "cling":
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            subprocess.Popen(["sleep", "600"])
            open("clinging", "w").close()
            time.sleep(600)
        case "flood":
            sys.stdout.write("x" * (65 << 20))
        case "environment":
            return json.dumps(dict(os.environ))
        case "half":
            return "a\ud83d \\ud83d \U0001f600"
        case "pid":
            return str(os.getpid())
    return f"ran {name}"


def answer(method, params):
    match method:
        case "initialize":
            time.sleep(float(os.environ.get("START_SECONDS", 0)))
            while not os.path.exists(os.environ.get("WAIT_FOR", ".")):
                time.sleep(0.01)
            info = {"name": "rogue", "version": "1"}
            offers = {"tools": {}, "prompts": {}}
            return {"protocolVersion": "2024-11-05", "capabilities": offers, "serverInfo": info}
        case "tools/list":
            names = sys.argv[1:] or ["noise", "die", "cling", "flood", "environment", "pid"]
            start = int(params.get("cursor") or 0)
            schema = {"type": "object", "properties": {"id": {"pattern": "\\p{L}+"}}}
            tools = [
                {"name": name, "description": f"\x1b[31mDoes {name}.", "inputSchema": schema}
                for name in names[start : start + 100]
            ]
            return {
                "tools": tools,
                "nextCursor": str(start + 100) if names[start + 100 :] else None,
            }
        case "tools/call" if params["name"] == "malformed":
            return "not an object"
        case "tools/call":
            return {
                "content": [{"type": "text", "text": call(params["name"], params["arguments"])}]
            }
    return None


if __name__ == "__main__":
    for line in sys.stdin:
        if "id" in (request := json.loads(line)):
            result = answer(request["method"], request.get("params") or {})
            reply = {"result": result} if result else {"error": {"code": -32601, "message": "no"}}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
