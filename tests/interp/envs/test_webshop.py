"""The shop on WebShop's own data, and the client on AgentGym's recorded protocol."""

import json
import time
from contextlib import closing
from dataclasses import replace

import pytest
from flask import Flask, jsonify, request
from worlds import serving

import agmr
from agmr.app.results.origins import Origin
from agmr.cache.runs import Recipe
from agmr.interp.context.trajectory import action_of
from agmr.interp.envs.webshop.catalog import Goal, Product, open_catalog
from agmr.interp.envs.webshop.client import WebShopClient
from agmr.interp.envs.webshop.reward import noun_tagger, reward, type_reward
from agmr.interp.envs.webshop.shop import WebShop
from agmr.interp.errors import EnvError, InputError

MUG = Product(
    "B1", "a b c d e f g h i j k", "It is Dishwasher Safe.", (), "garden", frozenset({"Home", "Kitchen", "Mugs"}),
    "mugs", (9.0,), {"color": ("dark red", "white"), "size": ("12 oz", "16 oz")}, ("lead free glaze",),
)  # fmt: skip
WISH = Goal("B1/0", MUG, "", ("lead free", "dishwasher safe"), (("color", "dark red"), ("size", "12 oz")), 10)


@pytest.fixture(scope="module")
def shop(webshop_data):
    return WebShop(data=webshop_data)


def test_search_agrees_with_the_official_engine(webshop_data):
    catalog, official = open_catalog(webshop_data), json.loads((webshop_data / "lucene_top10.json").read_text())
    ours = {query: [product.asin for product in catalog.search(query)[:10]] for query in official}
    assert sum(ours[query][0] == top[0] for query, top in official.items()) >= 0.98 * len(official)
    assert sum(len(set(ours[query]) & set(top)) / len(top) for query, top in official.items()) >= 0.98 * len(official)
    assert catalog.search("the of zzzqqq") == []


@pytest.mark.parametrize(
    ("bought", "chosen", "price", "fifths"),
    [
        (MUG, ["dark red", "12 oz"], 10, 5),
        (MUG, ["white", "12 oz"], 10, 4),
        (MUG, ["dark grey", "16 oz"], 10, 4),  # both count as the colour `dark`
        (MUG, [], 10.01, 2),
        (replace(MUG, description="", attributes=("heavy",)), [], 1, 1),
    ],
)
def test_the_reward_counts_attributes_options_and_price(bought, chosen, price, fifths):
    assert reward(WISH, bought, chosen, price, str.split) == pytest.approx(fifths / 5)


@pytest.mark.parametrize(
    ("title", "changes", "expected"),
    [
        ("z", {}, 0),
        ("a", {}, 0.1),
        ("a b", {"query": "cups", "categories": frozenset({"Home"})}, 0.5),
        ("a b", {"query": "cups", "categories": frozenset({"Home", "Kitchen"})}, 1),
        ("a b", {"categories": frozenset()}, 1),
        ("a b c", {"query": "cups", "categories": frozenset()}, 1),
    ],
)
def test_the_type_reward_follows_the_titles_nouns(title, changes, expected):
    assert type_reward(MUG, replace(MUG, title=title, **changes), str.split) == expected


def test_nouns_come_from_spacy(webshop_data):
    assert noun_tagger("en_core_web_sm")("a soft pillow for the sofa") == ["pillow", "sofa"]
    with pytest.raises(EnvError, match="python -m spacy download no_such_tagger"):
        noun_tagger("no_such_tagger")


def test_pages_options_and_a_purchase(shop):
    memory = shop.seed_memories()[0]
    search, item, *options, buy = map(action_of, memory.segments)
    task = agmr.Task(memory.segments[0].source.split()[3].rstrip(","), memory.task)
    assert search in shop.reset(task).options and shop.step(buy).rejected
    first = shop.step(search)
    assert "Page 1 (Total results: 50)" in first.observation and len(first.options) == 12
    assert item not in shop.step("click[Next >]").options and shop.step("click[< prev]") == first
    product = shop.step(item)
    assert shop.step("click[features]").options == ("click[back to search]", "click[< prev]")
    assert shop.step("click[< prev]") == product
    for option in options:
        shop.step(option)
    assert shop.step("click[< prev]") == first and shop.step(item) == product  # leaving forgets the options
    assert options and 0 < shop.step("Click[Buy Now]").reward < 1


def test_the_seed_decides_limits_and_no_product_is_in_two_splits(shop, webshop_data):
    other = WebShop(1, data=webshop_data)
    products = [
        {t.id.split("/")[0] for env in (shop, other) for t in env.tasks(s, 999)} for s in ("train", "dev", "test")
    ]
    assert sum(map(len, products)) == len(set.union(*products))
    assert other.name != shop.name and set(other.tasks("test", 999)) != set(shop.tasks("test", 999))
    assert len(shop._goals) == 415 + 13


def test_missing_or_damaged_data_is_named(tmp_path, monkeypatch):
    monkeypatch.delenv("WEBSHOP_DATA", raising=False)
    with pytest.raises(InputError, match=r"\$WEBSHOP_DATA"):
        WebShop()
    with pytest.raises(InputError, match=r"has no items_shuffle_1000\.json"):
        WebShop(data=tmp_path)
    (tmp_path / "items_shuffle_1000.json").write_text('[{"asin": "B1"}]')
    with pytest.raises(InputError, match=r"items_shuffle_1000\.json, at 0\.name: Field required"):
        WebShop(data=tmp_path)


def test_the_client_speaks_the_recorded_protocol(data):
    calls = json.loads((data / "webshop" / "agentgym_http_transcript.json").read_text())
    script, app = [call for call in calls[1:11] if "nonsense" not in str(call.get("json"))], Flask(__name__)

    @app.route("/<path>", methods=["GET", "POST"])
    def answer(path):
        call = script.pop(0)
        sent = request.get_json(silent=True) or {name: int(value) for name, value in request.args.items()}
        expected = call.get("json") or call.get("params") or {}
        assert (request.method, f"/{path}", str(sent).lower()) == (call["method"], call["path"], str(expected).lower())
        return jsonify(call["response"])

    wish = calls[3]["response"].removeprefix("Instruction: ").partition(", and price")[0]
    with serving(app) as url, closing(WebShopClient(url)) as env:
        start = env.reset(agmr.Task("goal/0", wish))
        assert "50.00 dollars" in start.observation and calls[5]["json"]["action"] in start.options
        results = env.step(calls[5]["json"]["action"])
        assert results.observation.startswith("Back to Search [SEP] Page 1") and "click[b0743jkhbv]" in results.options
        assert 'click[28" x 28"]' in env.step("click[b0743jkhbv]").options
        assert env.step("click[nonsense]").rejected
        script = [calls[10]]
        end = env.step("click[buy now]")
        assert (end.done, end.reward) == (True, 0.8)


def test_a_goal_may_differ_in_its_price_limit_and_in_nothing_else(agentgym):
    with closing(WebShopClient(agentgym)) as one, closing(WebShopClient(agentgym)) as other:
        task = next(task for task in one.tasks("test", 5) if "dollars" in one.reset(task).observation)
        assert one.reset(task).observation != other.reset(task).observation
        with pytest.raises(EnvError, match="is now"):
            other.reset(replace(task, description="Find me something else"))


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (lambda: time.sleep(1) or "", "gave no answer to /create in 0.3 s"),
        (lambda: ("", 500), "answered /create with 500"),
        (lambda: "<html>", "not AgentGym's reply"),
    ],
)
def test_a_broken_server_gets_a_clear_error(reply, cause):
    app = Flask(__name__)
    app.post("/create")(reply)
    with serving(app) as url, closing(WebShopClient(url, timeout=0.3)) as env, pytest.raises(EnvError, match=cause):
        env.tasks("test", 1)
    with pytest.raises(InputError, match="no password"):
        WebShopClient(url.replace("//", "//me:secret@"))


def test_a_stored_address_or_tagger_is_not_used_unless_the_user_names_the_environment():
    def built_in(env, **options):
        return Origin(Recipe(env, 0, options, "choice")).built_in

    assert built_in("webshop", page_size=3) == "webshop"
    assert built_in("webshop", tagger="anything") is built_in("webshop-http", url="anywhere") is None
