import os
import sys

# `python -m` puts the current folder first, where a model may have written a module.
try:
    if not sys.flags.safe_path and sys.path[:1] == [os.getcwd()]:
        del sys.path[0]
except FileNotFoundError:  # the folder has been deleted, which `main` explains
    pass

from elelem.cli import main

raise SystemExit(main())
