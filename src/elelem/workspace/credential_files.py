"""The clouds' credentials, wherever the user's variables say that they are."""

import os
from collections.abc import Sequence

from elelem.workspace.paths import Workspace

_FILES = (
    *("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "AWS_CREDENTIAL_FILE", "BOTO_CONFIG"),
    *("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
    *("GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE"),
    *("AZURE_CLIENT_CERTIFICATE_PATH", "AZURE_FEDERATED_TOKEN_FILE"),
)
_FOLDERS = ("CLOUDSDK_CONFIG", "AZURE_CONFIG_DIR", "AZD_CONFIG_DIR")


def credential_files(workspace: Workspace, allowed: Sequence[str] = ()) -> tuple[str, ...]:
    """Their real paths, to be denied, but for those that a pattern of `allowed` names.

    /dev/null, a common value, is not among them, nor a folder that holds the project.
    """
    found = []
    for name in filter(os.environ.get, (*_FILES, *_FOLDERS)):
        path = os.path.realpath(os.path.expanduser(os.path.expandvars(os.environ[name])))
        exists = os.path.isfile(path) if name in _FILES else os.path.isdir(path)
        if exists and not workspace.root.is_relative_to(path):
            found.append(path)
    return tuple(p for p in found if not any(workspace.matches(p, each) for each in allowed))
