"""The module behind `scripts/reference`, which knows the documented modules and their names."""

from importlib.util import module_from_spec, spec_from_file_location

from support.docs import ROOT

_spec = spec_from_file_location("reference", ROOT / "scripts/reference.py")
reference = module_from_spec(_spec)
_spec.loader.exec_module(reference)
