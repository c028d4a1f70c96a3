import random

import pytest

from elelem import tool
from support.engine import python

PARAMETERS = {
    "google": "Args:\n    path (str): The file\n        to remove.\n\n    force: Ask: never.",
    "numpy": "Parameters\n----------\npath : str\n    The file\n    to remove.\n\n"
    "force\n    Ask: never.",
    "sphinx": ":param dict[str, int] path: The file\n    to remove.\n:type path: str\n"
    ":param force: Ask: never.",
}
OUTCOMES = [
    "Returns:\n    path: gone",
    "Raises:\n    OSError: if busy",
    "Returns\n-------\nlist[str]\n    What went.",
    ":returns: what went\n:rtype: str",
    ":raises OSError: if busy",
]
PROSE = [
    "Warning:\n    This cannot be undone.",
    "Warning: this cannot be undone.",
    "Warnings\n--------\nThis cannot be undone.",
    "Example:\n    remove('a')\n\n    remove('b')",
    ".. warning::\n    This cannot be undone.",
    ":note: This cannot be undone.",
    "Never use it on a folder.",
    "Returns the file to nothing.",
]
DESCRIBED = {"path": "The file to remove.", "force": "Ask: never."}


def read(docstring):
    def remove(path: str, force: bool): ...

    remove.__doc__ = docstring
    made = tool(remove)
    properties = made.schema["properties"].items()
    return made.description, {n: p["description"] for n, p in properties if "description" in p}


@pytest.mark.parametrize("after", PROSE)
@pytest.mark.parametrize("style", PARAMETERS)
def test_what_follows_the_parameters_reaches_the_model(style, after):
    docstring = f"Remove it.\n\n{PARAMETERS[style]}\n\n{after}"
    assert read(docstring) == (f"Remove it.\n\n{after}", DESCRIBED)


def test_sections_in_any_order_keep_all_the_prose_and_nothing_else():
    chance = random.Random(1)
    for _ in range(300):
        blocks = [chance.choice([*PARAMETERS.values()])]
        blocks += chance.sample(OUTCOMES, 2) + chance.sample(PROSE, 3)
        chance.shuffle(blocks)
        prose = "\n\n".join(["Remove it.", *(each for each in blocks if each in PROSE)])
        assert read("\n\n".join(["Remove it.", *blocks])) == (prose, DESCRIBED), blocks


def test_keyword_sections_and_shared_entries_describe_parameters_too():
    assert read("Go.\n\nArgs:\n    path: A.\nKeyword Args:\n    force: B.") == (
        "Go.",
        {"path": "A.", "force": "B."},
    )
    assert read("Go.\n\nParameters\n---\npath, force : any\n    Both.") == (
        "Go.",
        {"path": "Both.", "force": "Both."},
    )


def test_a_section_that_cannot_be_parsed_is_sent_as_it_is():
    docstring = "Go.\n\nArgs:\n    just give it a path"
    assert read(docstring) == (docstring, {})


def test_plain_prose_and_annotations_load_neither_the_parser_nor_the_validator():
    assert (
        python('''
        import sys
        from elelem import Request, tool
        from elelem.testing import ScriptedDriver, call

        def add(a: int) -> int:
            """Add one.

            It works like this:
            the number grows.
            """
            return a + 1

        unused = tool(lambda: 1, name="unused", schema={"type": "object"})
        driver = ScriptedDriver(call("add", a=1), "2")
        Request(driver, tools=[add, unused], auto_tools=True).run("1")
        print({"docstring_parser", "jsonschema_rs"} & set(sys.modules))
    ''')
        == "set()"
    )
