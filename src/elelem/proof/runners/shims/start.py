"""Where every shim begins. Its arguments are its role, LC_CTYPE, and those of the real program."""

import os
import sys


def main() -> None:
    role, locale, *arguments = sys.argv[1:]
    # Python sets this variable for itself when the locale is C. Tests must not inherit that.
    if locale := locale.removeprefix("LC_CTYPE="):
        os.environ["LC_CTYPE"] = locale
    else:
        os.environ.pop("LC_CTYPE", None)
    if role.startswith("go"):
        from . import go_binary, go_command

        roles = {"go": go_command.main, "go-binary": go_binary.main}
    else:
        from . import cargo_binary, cargo_command

        roles = {
            "cargo": cargo_command.main,
            "cargo-binary": cargo_binary.main,
            "cargo-rustdoc": cargo_binary.main_for_rustdoc,
        }
    roles[role](arguments)
