"""What other plugins get as the service `workflows`."""

from elelem.workflows.approve_task import ask_person, has_person
from elelem.workflows.options import RunOptions
from elelem.workflows.output import guarded, print_result, write_trace
from elelem.workflows.workflow_run import Journal, WorkflowRun

__all__ = [
    "WorkflowRun",
    "Journal",
    "RunOptions",
    "ask_person",
    "guarded",
    "has_person",
    "print_result",
    "write_trace",
]
