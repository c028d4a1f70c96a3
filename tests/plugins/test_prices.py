import pytest

from elelem import PluginRegistry, Usage
from elelem.plugins import prices

MILLION = 1_000_000


@pytest.fixture
def price():
    registry = PluginRegistry()
    prices.register(registry)
    return registry.get_service("prices")


def test_cached_tokens_are_priced_as_part_of_the_input(price):
    usage = Usage(input_tokens=MILLION, cache_read_tokens=MILLION // 2, output_tokens=MILLION)
    assert price("openai-chat", "gpt-5", usage) == pytest.approx(1.25 / 2 + 0.125 / 2 + 10)


def test_a_long_cache_write_costs_more(price):
    written = {"input_tokens": MILLION, "cache_write_tokens": MILLION}
    long = Usage(**written, cache_write_long_tokens=MILLION)
    assert price("anthropic", "claude-haiku-4-5", Usage(**written)) == pytest.approx(1.25)
    assert price("anthropic", "claude-haiku-4-5", long) == pytest.approx(2)


def test_what_is_not_listed_has_no_price_and_this_machine_is_free(price):
    usage = Usage(input_tokens=1000)
    assert price("gemini", "gemini-2.5-flash", usage) > 0
    assert price("openai", "no-such-model", usage) is None
    assert price("my-own-server", "my-own-model", usage) is None
    assert price("local", "any", usage) == 0


@pytest.mark.parametrize("model", ["deepseek-r1:7b", "deepseek-r1:latest", "a/deepseek-r1:free"])
def test_a_tagged_variant_does_not_have_its_makers_price(price, model):
    assert price("my-own-server", model, Usage(1000)) is None


@pytest.mark.parametrize(
    ("provider", "model", "dollars"),
    [
        ("mine", "gpt-4o", 0.25),
        ("mine", "openai/GPT-4o", 0.25),
        ("openai", "claude-haiku-4-5", 0.1),
        ("bedrock", "global.anthropic.claude-haiku-4-5-20251001-v1:0", 0.1),
        ("bedrock", "us.anthropic.claude-haiku-4-5-20251001-v1:0", 0.11),
        ("mine", "anthropic.claude-haiku-4-5-20251001-v1:0", 0.1),
        ("vertex", "claude-haiku-4-5@20251001", 0.1),
        ("vertex", "google/gemini-2.5-flash", 0.03),
    ],
)
def test_a_model_is_priced_by_its_name_wherever_it_runs(provider, model, dollars, price):
    assert price(provider, model, Usage(100_000)) == pytest.approx(dollars)
