import os
import sys

# `python -m` puts the current folder first, where a model may have written a module.
if not sys.flags.safe_path and sys.path[:1] == [os.getcwd()]:
    del sys.path[0]

from elelem.cli import main

raise SystemExit(main())
