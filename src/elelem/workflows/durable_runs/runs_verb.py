"""The verb `runs`."""

import json
import time
from typing import Any

from elelem.host.display.streams import say
from elelem.host.display.tables import columns
from elelem.host.errors import HostError
from elelem.host.host import Host
from elelem.host.text import one_line, visible
from elelem.workflows.durable_runs.records import StoredRun, StoredStep
from elelem.workflows.durable_runs.store import RunStore
from elelem.workflows.durable_runs.stored_trace import steps_of, stored_trace
from elelem.workflows.results import write_trace


def list_runs(host: Host, store: RunStore, limit: int | None) -> None:
    found = [_summary(store, run) for run in store.runs(limit=limit)]
    if host.settings.json:
        for summary in found:
            print(json.dumps(summary))
    elif found:
        rows = [[s["id"], s["state"], _when(s["started"]), s["name"], s["file"]] for s in found]
        _print_table([["RUN", "STATE", "STARTED", "PIPELINE", "FILE"], *rows])
    else:
        say("There are no durable runs yet; start one with `elelem run FILE NAME --durable`.")


def show(host: Host, store: RunStore, run_id: str, trace_path: str | None) -> None:
    run = store.get(run_id)
    if trace_path:
        write_trace(host, trace_path, stored_trace(store, run), f"run {run.id}")
    steps = steps_of(store, run)
    ended = run.outcome or run.cancelled
    facts = _summary(store, run) | {"input": run.spec.input, "project": run.spec.root}
    facts |= _usage(steps) | {"steps": [_step(step) for step in steps]}
    facts["waiting"] = [] if ended else [each.question.preview for each in store.waiting(run.id)]
    if outcome := run.outcome:
        facts |= {"result": outcome.value} if outcome.error is None else {"error": outcome.error}
    if host.settings.json:
        print(json.dumps(facts))
    else:
        _describe(facts)


def cancel(store: RunStore, run_id: str) -> None:
    if (run := store.get(run_id)).outcome:
        raise HostError(f"run {run_id} is already {store.state(run)}")
    # Until its runner has noticed, it may still start branches or queue tasks.
    deadline = time.monotonic() + 10
    store.cancel(run_id)
    while store.is_running(run_id) and time.monotonic() < deadline:
        time.sleep(0.2)
        store.cancel(run_id)
    store.cancel(run_id)
    store.drop_rounds(run_id)
    store.drop_queues(run_id)
    print(f"Run {run_id} is {store.state(store.get(run_id))}.")


def delete(store: RunStore, run_id: str) -> None:
    store.get(run_id)
    if not (lock := store.claim(run_id)):
        raise HostError(f"run {run_id} is running; first `elelem runs cancel {run_id}`")
    with lock:
        store.delete(run_id)
    print(f"Run {run_id} is deleted.")


def _summary(store: RunStore, run: StoredRun) -> dict[str, Any]:
    state, spec = store.state(run), run.spec
    return {
        "id": run.id,
        "state": state,
        "started": run.started,
        "name": spec.name,
        "file": spec.file,
    }


def _usage(steps: list[StoredStep]) -> dict[str, Any]:
    """The cost is that of the rounds that have a price."""
    used = [event.data for step in steps for event in step.events if event.type == "usage"]
    costs = [each["cost"] for each in used if each["cost"] is not None]
    tokens = {kind: sum(each[kind] for each in used) for kind in ("input_tokens", "output_tokens")}
    return tokens | {"cost": sum(costs) if costs else None}


def _step(step: StoredStep) -> dict[str, Any]:
    call, outcome = step.call, step.outcome
    facts = {"path": call.path, "task": call.task, "seconds": round(step.ended - step.started, 3)}
    ending = {"result": outcome.value} if outcome.error is None else {"error": outcome.error}
    return facts | _usage([step]) | ending


def _describe(facts: dict[str, Any]) -> None:
    tokens = f"{facts['input_tokens']:,} tokens in, {facts['output_tokens']:,} out"
    rows = [
        ["Run", f"{facts['id']} ({facts['state']})"],
        ["Pipeline", f"{facts['name']} of {facts['file']}, in {facts['project']}"],
        ["Input", _json(facts["input"])],
        ["Started", _when(facts["started"])],
        ["Cost", ", ".join(filter(None, (_dollars(facts["cost"]), tokens)))],
        ["Steps", f"{len(facts['steps']):,} finished"],
    ]
    if "result" in facts or "error" in facts:
        rows.append(["Result" if "result" in facts else "Error", _ending(facts)])
    _print_table(rows)
    if facts["steps"]:
        print()
        steps = [
            [s["path"], s["task"], f"{s['seconds']:.2f}", _dollars(s["cost"]), _ending(s, 60)]
            for s in facts["steps"]
        ]
        _print_table([["STEP", "TASK", "SECONDS", "COST", "RESULT"], *steps])
    for question in facts["waiting"]:
        print(f"\nWaiting for an answer: {visible(question)}")


def _ending(facts: dict[str, Any], width: int = 200) -> str:
    return one_line(facts["error"] if "error" in facts else _json(facts["result"]), width)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _dollars(cost: float | None) -> str:
    return "" if cost is None else f"${cost:.4f}"


def _when(timestamp: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(timestamp))


def _print_table(rows: list[list[str]]) -> None:
    print(columns([[one_line(cell) for cell in row] for row in rows]))
