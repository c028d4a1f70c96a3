"""tox and nox give their commands an environment of their own. This keeps the probe in it."""

from __future__ import annotations

import functools
import os
import subprocess
from typing import Any

from .start import ProbeSettings


def attach(module: Any, settings: ProbeSettings) -> None:
    original = subprocess.Popen.__init__
    hook = os.path.join(settings.folder, "hook")

    @functools.wraps(original)
    def start(self: Any, *arguments: Any, **options: Any) -> None:
        if options.get("env"):
            entries = options["env"].get("PYTHONPATH", "")
            if hook not in entries.split(os.pathsep):
                path = os.pathsep.join(filter(None, (hook, entries)))
                options["env"] = {**options["env"], "PYTHONPATH": path}
        original(self, *arguments, **options)

    subprocess.Popen.__init__ = start  # type: ignore[method-assign]
