import signal
import subprocess
import sys

import pytest

RELAY = (
    "import sys; from elelem.proof.runners.shims.programs import end_as, relay;"
    "end_as(relay(['sh', '-c', sys.argv[1]], str))"
)


def relayed(script):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-c", RELAY, script], **pipes)


@pytest.mark.parametrize(("end", "status"), [("exit 7", 7), ("kill -KILL $$", -signal.SIGKILL)])
def test_bytes_streams_and_the_end_are_handed_on(end, status):
    with relayed(rf"printf 'a\377\nb'; echo c >&2; {end}") as process:
        assert process.communicate() == (b"a\xff\nb", b"c\n")
        assert process.returncode == status


def test_what_is_left_running_is_not_waited_for_and_can_still_print():
    with relayed("exec 3<&0; (read line <&3; echo $line) &") as process:
        assert process.wait() == 0
        assert process.communicate(b"later\n")[0] == b"later\n"
