"""No modules import each other in a circle, unless their types really refer to each other.

Imports under `TYPE_CHECKING` and inside functions count.
"""

import grimp

# Each circle, and the recursive types that are its reason.
ALLOWED = {
    ("engine.errors", "engine.event_stream", "engine.response"): (
        "An ElelemError carries a Response, which raises such errors. A Response makes an "
        "EventStream, which ends in a Response."
    ),
    ("host.host", "host.io", "host.registry", "host.session"): (
        "A Host makes Sessions, and each Session has its Host. The Host's registry gives plugins "
        "that Host, and takes setups of a Session. An Input or Output is attached to the Session "
        "that holds it."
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
    found = {tuple(module.removeprefix("elelem.") for module in circle) for circle in circles()}
    assert found == set(ALLOWED)
