"""Import a module, but put off some of the imports that it makes."""

import sys
from importlib import import_module
from types import ModuleType


def import_deferring(name: str, deferred: tuple[str, ...]) -> None:
    """Import `name`. For each of `deferred` it gets a stand-in that imports on first use.

    Only this one import sees the stand-ins: whatever imports them later gets the real modules.
    """
    if name in sys.modules:
        return
    stand_ins = [_StandIn(each) for each in deferred if each not in sys.modules]
    sys.modules.update((each.__name__, each) for each in stand_ins)
    try:
        module = import_module(name)
    finally:
        for each in stand_ins:
            each.step_aside()
    for each in stand_ins:
        package, _, submodule = each.__name__.rpartition(".")
        if package == name:  # as importing it would have done
            vars(module).setdefault(submodule, each)


class _StandIn(ModuleType):
    def step_aside(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]

    def __getattr__(self, attribute: str) -> object:
        self.step_aside()
        return getattr(import_module(self.__name__), attribute)
