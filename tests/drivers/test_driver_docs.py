from elelem import drivers
from elelem.drivers import SERVICES, Quirks
from elelem.testing import CHECKS
from support.docs import ROOT, blocks


def run(page, **names):
    examples = blocks(page)
    assert examples
    for example in examples:
        exec(example, names)


def test_the_drivers_page(serve, capsys):
    run("docs/drivers.md", key="k", url=serve({"text": "hi"}).url)
    assert capsys.readouterr().out == "hi\n"
    page = (ROOT / "docs/drivers.md").read_text()
    assert all(f"`{name}`" in page for name in (*Quirks.__struct_fields__, *SERVICES))


def test_the_retries_page(serve, capsys):
    server = serve({"status": 503}, {"text": "hi", "usage": [1_000_000, 100_000]})
    run("docs/retries.md", key="k", url=server.url)
    assert capsys.readouterr().out == "server_error\nhi 4.5 1\n"


def test_the_cost_page(serve, capsys):
    server = serve({"text": "hi", "usage": [1_000_000, 100_000]})
    run("docs/cost.md", driver=drivers.OpenAIChat(base_url=server.url, model="m"))
    assert capsys.readouterr().out == "4.5 1100000\n"


def test_the_testing_page():
    run("docs/testing.md")
    assert all(f"| `{name}` |" in (ROOT / "docs/testing.md").read_text() for name in CHECKS)


def test_the_package_exports_exactly_what_it_lists():
    offered = [name for names in drivers._HOMES.values() for name in names]
    assert sorted(offered) == sorted(drivers.__all__)
    assert all(getattr(drivers, name) for name in drivers.__all__)
