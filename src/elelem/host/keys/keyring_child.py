"""One call of `keyring`, in a process of its own. It reads a request and writes an answer, as JSON.

It imports nothing of elelem's.
"""

import json
import os
import sys

_SERVICE = "elelem"


def _perform(action: str, name: str, key: str) -> dict[str, object]:
    import keyring.core
    from keyring.backends import fail, null

    # Unless the user has named one, a back end that only writes a plain file is no keyring.
    keyring.core.init_backend(limit=keyring.core.recommended)
    if isinstance(keyring.get_keyring(), fail.Keyring | null.Keyring):
        return {"exists": False}
    if action == "set":
        keyring.set_password(_SERVICE, name, key)
    found = keyring.get_password(_SERVICE, name)
    if action == "set" and found != key:
        raise RuntimeError("it did not keep the key")
    if action == "delete" and found is not None:
        keyring.delete_password(_SERVICE, name)
    return {"key": found or ""}


def _main() -> None:
    with open(os.dup(1), "w") as answers:
        os.dup2(2, 1)  # a back end may print
        try:
            answer = _perform(*json.load(sys.stdin))
        except Exception as error:
            answer = {"error": f"{type(error).__name__}: {error}"}
        json.dump(answer, answers)


if __name__ == "__main__":
    _main()
