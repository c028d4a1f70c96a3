"""Importing a module when one of its names is first used."""

import gc
import sys
from importlib import import_module
from types import ModuleType


def import_quickly(name: str) -> ModuleType:
    """Imports make many lasting objects and no garbage, so collecting meanwhile is time lost."""
    if name in sys.modules or not gc.isenabled():
        return import_module(name)
    gc.disable()
    try:
        return import_module(name)
    finally:
        if not gc.get_freeze_count():  # what the program has frozen must stay so
            gc.freeze()  # these two make every object old, without a visit to any
            gc.unfreeze()
        gc.enable()
