"""No modules import each other in a circle, unless their types really refer to each other.

Imports under `TYPE_CHECKING` and inside functions count.
"""

import grimp

PACKAGES = ("elelem.engine.", "elelem.agentlang.", "elelem.testing.")

# Each circle, and the recursive types that are its reason.
ALLOWED = {
    ("engine.errors", "engine.event_stream", "engine.response"): (
        "An ElelemError carries a Response, which raises such errors. A Response makes an "
        "EventStream, which ends in a Response."
    ),
    ("agentlang.executor", "agentlang.program", "agentlang.runner"): (
        "A Runner holds a Program, whose `run` makes a Runner. It also holds an Executor, "
        "which is handed the Runner whose calls it places."
    ),
}


def circles():
    graph = grimp.build_graph("elelem", cache_dir=None)
    reached = {module: graph.find_upstream_modules(module) for module in graph.modules}
    found = set()
    for module, imported in reached.items():
        if importers := {other for other in imported if module in reached[other]}:
            found.add(tuple(sorted({module, *importers})))
    return found


def test_the_only_circles_are_those_of_recursive_types():
    found = {
        tuple(module.removeprefix("elelem.") for module in circle)
        for circle in circles()
        if any(module.startswith(PACKAGES) for module in circle)
    }
    assert found == set(ALLOWED)
