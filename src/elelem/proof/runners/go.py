"""Results from `go test`, by way of a shim for `go`."""

from msgspec.structs import replace

from elelem.proof.results import RunResults, joined
from elelem.proof.runners import shimming
from elelem.proof.runners.probe import Probe


def prepare(probe: Probe) -> None:
    shimming.install(probe, "go", ("test",))


def read(probe: Probe) -> RunResults:
    results = joined(shimming.reports(probe, "go"))
    # A run that was not followed line by line may have run any line.
    commands = len(list(probe.folder.glob("shimmed/go-run-*")))
    followed = len(list(probe.folder.glob("shimmed/go-run-*/lines.report")))
    return results if followed == commands else replace(results, unrun={})
