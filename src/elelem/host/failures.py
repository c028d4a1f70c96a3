"""Any exception, as one line for the user."""

import errno

from elelem.base.secrets import Redactor
from elelem.base.user_text import NotUtf8
from elelem.engine.errors import ElelemError
from elelem.engine.log import note
from elelem.host.plugin_faults import blame
from elelem.host.text import one_line
from elelem.workspace.errors import WorkspaceError


def explain(error: Exception) -> str:
    if isinstance(error, ElelemError | WorkspaceError | NotUtf8):
        text = str(error)
    elif isinstance(error, OSError) and error.strerror:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        text = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
        text += "; free some disk space and try again" if full else ""
    else:
        note("crashed", str(error), error)
        text = f"{blame(error, 'unexpected failure')} (ELELEM_LOG=- shows the traceback)"
    return one_line(Redactor()(text), 1000)
