"""The project that `scripts/demo` works on."""

import shutil
import subprocess
import sys

from support.docs import ROOT


def test_one_test_fails_until_one_line_is_mended(user):
    def check():
        command = [sys.executable, "-B", "-m", "unittest"]
        done = subprocess.run(command, cwd=user.project, env=user.env, capture_output=True)
        return done.stderr.splitlines()[-1]

    shutil.copytree(ROOT / "examples/invoice", user.project, dirs_exist_ok=True)
    assert check() == b"FAILED (failures=1)"
    broken = user.project / "invoice/discounts.py"
    broken.write_text(broken.read_text().replace("quantity > least", "quantity >= least"))
    assert check() == b"OK"
