import random
import re

import pytest

from elelem.web import tree
from elelem.web.markup import markdown


def text(html):
    return markdown(html, "https://docs.test/guide/page")


def test_a_page_keeps_its_shape_and_loses_what_is_hidden():
    html = """<!doctype html><title>T</title><STYLE>p > a {}</STYLE><script>if (a<b) "<p>"</script>
        <h1 title="a > b">Fish &amp;
        <i>chips</i></h1><!-- <p>no</p> --><svg/>1 < 2<pre>def f():\n    <b>pass</b></pre>
        <table><tr><td>a</td><td>b</td></tr><tr><td>c<td>snake_case *</table>
        <nav>one</nav><footer>two <img alt=cat src="data:image/png;base64,AAAA"></footer>"""
    assert text(html).split("\n\n") == [
        "T",
        "# Fish & *chips*",
        "1 < 2",
        "```\ndef f():\n    pass\n```",
        "| a | b |\n| c | snake_case * |",
        "one",
        "two cat",
    ]


@pytest.mark.parametrize("name", ["svg-icon", "script-runner", "style-guide", "template-card"])
def test_an_element_that_only_begins_like_a_hidden_one_is_shown(name):
    assert text(f"a <{name}>b</{name}> <svg><text>no</text></svg>c") == "a b c"


@pytest.mark.parametrize(
    ("html", "wanted"),
    [
        ('<a href="../api?a=1&amp;b">API</a>', "[API](https://docs.test/api?a=1&b)"),
        ('<base href="//cdn.test/v2/"><a href=x>x</a>', "[x](https://cdn.test/v2/x)"),
        ('<code><a href="#f">f</a>()</code>', "[f](#f)()"),
        ('<a href="#up" aria-label="Up"><svg><title>x</title></svg></a>', "[Up](#up)"),
        ('<svg><path d=1><p><a href="#on">on</a>', "[on](#on)"),
        ('<svg><foreignObject><p>no</p></foreignObject></svg><a href="#on">on</a>', "[on](#on)"),
        ('<a href="#usage">Usage</a>', "[Usage](#usage)"),
        ('<a href="javascript:go()">Go</a> <a href>on</a>', "Go on"),
        ('<a href="http://[">odd</a>', "[odd](http://[)"),
        ("<table><tr><td><a href=x>x</a></table>", "| [x](https://docs.test/guide/x) |"),
    ],
)
def test_links_keep_their_addresses(html, wanted):
    assert text(html) == wanted


def test_code_in_a_table_keeps_its_lines():
    assert "\n```\nif a:\n    b\n```\n" in text("<table><tr><td>1<td><pre>if a:\n    b</pre>")


def test_items_need_no_end_tags():
    assert text("<ol start=9><li>a<ul><li>b<li>c</ul><li><p>d</ol>") == "9. a\n  - b\n  - c\n10. d"
    assert text("<ol>" + "<li>x" * 5000).endswith("\n4999. x\n5000. x")


@pytest.mark.parametrize("opening", ["<div>", "<span>", "<ul><li>", "<table><tr><td>", "<b><i>"])
def test_deep_nesting_loses_no_text_or_link(opening):
    result = text(f"{opening}word " * 5000 + "<a href=/end>end</a>")
    assert result.count("word") == 5000 and "[end](https://docs.test/end)" in result


def test_past_the_limit_on_elements_the_text_goes_on(monkeypatch):
    monkeypatch.setattr(tree, "MAX_ELEMENTS", 1)
    assert text("<h1>a</h1><h1>b</h1><p>c<td>d").split() == ["#", "a", "b", "c", "d"]


@pytest.mark.parametrize(
    "piece", ["<a ", "<!--", "<script", '<a b="', "<", "<svg ", "<a =  ", "<!["]
)
def test_damaged_markup_does_not_take_quadratic_time(piece):
    assert text("start<p>" + piece * 300_000).rstrip("<\n") == "start"


def test_any_jumble_of_tags_gives_all_its_words_in_order():
    names = [*tree.BLOCKS - {"title"}, "a", "b", "code", "img", "span", "td", "th", "h99", "list"]
    junk = ["", " href", " start=²", " colspan=²", " href='//['", "/"]
    other = ["<![if x]>", "<![nonsense]>", "<?php ?>", "&#" + "9" * 5000 + ";", "&", "</>"]
    for seed in range(200):
        rng, html = random.Random(seed), ""
        for number in range(40):
            name = rng.choice(sorted(names))
            tags = [f"<{name}{rng.choice(junk)}>"] * 4 + [f"</{name}>"] * 2 + [rng.choice(other)]
            html += f"{rng.choice(tags)} w{number} "
        assert re.findall(r"w(\d+)", text(html)) == [str(number) for number in range(40)], seed
