import json

import pytest

from elelem import Pricing, Request
from elelem.drivers import OpenAIChat, Retry

UPSTREAM = {"cost_details": {"upstream_inference_cost": 2}}


def reply(**usage):
    choice = {"delta": {"content": "hi"}, "finish_reason": "stop"}
    event = {"choices": [choice], "usage": {"prompt_tokens": 10, **usage}}
    return {"raw": f"data: {json.dumps(event)}\n\ndata: [DONE]\n\n"}


@pytest.mark.parametrize(
    ("usage", "dollars"),
    [
        ({"cost": 0}, 0),
        ({"cost": 0.5, "is_byok": False, **UPSTREAM}, 0.5),
        ({"cost": 0.5, "is_byok": True, **UPSTREAM}, 2.5),
        ({"cost": 0, "is_byok": True}, None),
        ({"cost": {"total_cost": 0.25}}, 0.25),
        ({"estimated_cost": 0.25}, 0.25),
        ({"cost_in_usd_ticks": 5 * 10**9}, 0.5),
        *(({"cost": junk}, None) for junk in (-1, True, "free", None, float("nan"))),
    ],
)
def test_the_cost_that_a_service_reports(usage, dollars, serve):
    server = serve({"status": 503}, reply(**usage))
    driver = Retry(OpenAIChat(base_url=server.url, model="m"), first_delay=0)
    assert Request(driver).run("go").cost == dollars


def test_prices_serve_where_nothing_is_reported_and_no_usage_is_not_free(serve):
    server = serve(reply(cost=0.5), reply(), reply(prompt_tokens=0))
    request = Request(
        OpenAIChat(base_url=server.url, model="m"), pricing=Pricing(input=1e6, output=0)
    )
    costs = [request.run("word" * 100).cost for _ in range(3)]
    assert costs == [0.5, 10, pytest.approx(100, abs=10)]
