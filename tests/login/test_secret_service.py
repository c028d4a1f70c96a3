"""A real Secret Service: GNOME Keyring, on a bus of the test's own."""

import contextlib
import os
import shutil
import subprocess
import tempfile

import pytest

from support.agent import call, results, say, wait_until

KEY = "plain-words-for-a-key"
_BUS = """<busconfig>
  <listen>unix:path={}/bus</listen>
  <policy context="default">
    <allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/>
  </policy>
</busconfig>"""  # with no folder of services, it starts no program
pytestmark = pytest.mark.slow


@pytest.fixture
def on_the_bus(user):
    """Gives a function that sends the service one message."""
    programs = [
        shutil.which(name, path=os.defpath)
        for name in ("dbus-daemon", "dbus-send", "gnome-keyring-daemon")
    ]
    if not all(programs):
        pytest.skip("needs the packages dbus and gnome-keyring")
    bus, send, daemon = programs
    with contextlib.ExitStack() as stack:

        def start(*command, **options):
            process = stack.enter_context(subprocess.Popen(command, env=user.env, **options))
            stack.callback(process.kill)
            return process

        def message(*words):
            command = [send, "--print-reply", "--dest=org.freedesktop.secrets"]
            return subprocess.run(
                [*command, "/org/freedesktop/secrets", *words], env=user.env, capture_output=True
            )

        runtime = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))  # a short path
        del user.env["PYTHON_KEYRING_BACKEND"]
        user.env["DBUS_SESSION_BUS_ADDRESS"] = f"unix:path={runtime}/bus"
        user.env["XDG_RUNTIME_DIR"] = runtime
        config = user.write("~/bus.conf", _BUS.format(runtime))
        started = start(bus, f"--config-file={config}", "--print-address", stdout=subprocess.PIPE)
        started.stdout.readline()
        password = stack.enter_context(user.write("~/password", "made-up").open())
        start(daemon, "--foreground", "--unlock", "--components=secrets", stdin=password)
        default = "org.freedesktop.Secret.Service.ReadAlias", "string:default"
        wait_until(lambda: b"collection/login" in message(*default).stdout)
        yield message


def test_a_key_is_stored_used_kept_from_commands_and_removed(user, on_the_bus, serve):
    assert "in the system's keyring" in user.run("login", "groq", input=KEY).stdout
    runtime = user.env["XDG_RUNTIME_DIR"]
    connect = f"import socket; socket.socket(socket.AF_UNIX).connect('{runtime}/bus'); print(6 * 7)"
    server = serve(call("shell", command=f'python3 -c "{connect}"'), say())
    user.env["GROQ_BASE_URL"] = f"{server.url}/v1"
    assert user.run("ask", "--yes", "--network", "--add-dir", runtime, "go").returncode == 0
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert "Error" in results(server)[0] and "42" not in results(server)[0].splitlines()
    assert "from the system's keyring" in user.run("logout", "groq").stdout

    login = "array:objpath:/org/freedesktop/secrets/collection/login"
    assert on_the_bus("org.freedesktop.Secret.Service.Lock", login).returncode == 0
    failed = user.run("login", "groq", input=KEY)
    assert failed.returncode == 1 and "locked" in failed.stderr
    assert not (user.home / ".local/state/elelem/keys/keys.json").exists()
