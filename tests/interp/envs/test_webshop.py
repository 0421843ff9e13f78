"""The shop on WebShop's own data, and the client on AgentGym's recorded protocol."""

import itertools
import json
import random
import time
from contextlib import closing
from dataclasses import replace

import pytest
from flask import Flask, jsonify, request
from helpers import PathModel, scripted_settings, walk
from worlds import serving

import agmr
from agmr.app.results.origins import Origin
from agmr.cache.runs import Recipe
from agmr.interp.context.trajectory import action_of
from agmr.interp.envs.webshop.catalog import Goal, Product, open_catalog
from agmr.interp.envs.webshop.client import WebShopClient
from agmr.interp.envs.webshop.pages import queries, template_of
from agmr.interp.envs.webshop.purchase import bad_purchase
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


def shopping(shop, split="dev"):
    """Each templated task with a gold path that chooses an option, and that path."""
    tasks = (task for task in shop.tasks(split, 999) if shop.is_synthetic(task))
    return ((task, path) for task in tasks if len(path := shop._gold(shop._goals[task.id])) > 3)


def test_a_purchase_without_an_option_or_with_another_is_diagnosed(shop):
    memory = shop.seed_memories()[0]
    options = {segment.id for segment in memory.segments[2:-1]}
    for task, path in itertools.islice(shopping(shop), 6):
        whole, offered = walk(shop, task, path, memory)
        assert whole.success and bad_purchase(whole) is None
        found = bad_purchase(walk(shop, task, [*path[:-2], path[-1]], memory)[0])
        assert (found.step, found.wanted) == (len(path) - 2, path[-2]) and set(found.relevant) <= options != set()
        goal = shop._goals[task.id]
        for value in goal.product.options[goal.options[0][0]][:3]:
            episode, _ = walk(shop, task, [*path[:2], f"click[{value}]", *path[3:]], memory)
            found = bad_purchase(episode)
            assert episode.success or (found.step, found.wanted) == (2, path[2])
        assert bad_purchase(walk(shop, task, path[:-1], memory)[0]) is None and path[-1] in offered[-1]


def test_a_wrong_product_or_a_loose_search_is_diagnosed(shop):
    memory, (task, path) = shop.seed_memories()[0], next(shopping(shop))
    results = [f"click[{product.asin.lower()}]" for product in shop._catalog.search(path[0][7:-1])]
    found = bad_purchase(walk(shop, task, [path[0], results[9], path[-1]], memory)[0])
    assert (found.step, found.wanted, found.relevant) == (1, path[1], ("s1",))
    for task in shop.tasks("dev", 999):
        whole, loose = queries(task.description)[0], queries(task.description)[-1]
        goal, top = shop._goals[task.id], shop._catalog.search(loose)[0]
        if top != goal.product and not top.options and top.prices[0] < goal.price_limit and loose != whole:
            episode, _ = walk(shop, task, [f"search[{loose}]", f"click[{top.asin.lower()}]", path[-1]], memory)
            if not episode.success:
                break
    found = bad_purchase(episode)
    assert (found.step, found.wanted, found.relevant) == (0, f"search[{whole}]", ("s0",))


def test_a_run_names_the_pattern_of_a_partial_reward_and_eval_labels_templated_goals(shop, tmp_path, monkeypatch):
    task, path = next(shopping(shop))
    human = next(task for task in shop.tasks("dev", 999) if not task.id.endswith("/0"))
    assert not shop.is_synthetic(human)
    monkeypatch.setattr(shop, "tasks", lambda split, count: [task if split == "dev" else human])
    how = {"model": PathModel([*path[:2], path[-1]]), "store": tmp_path, "split": "dev"}
    (result,) = agmr.run(shop, **how, settings=scripted_settings(min_similarity=0))
    (finding,) = result.findings
    assert 0 < result.episode.reward < 1 and finding.pattern != "inconclusive" and finding.wanted in path[2:-1]
    evaluation = agmr.evaluate(shop, "traj", **how, settings=scripted_settings(min_similarity=0, retries=0))
    assert evaluation.caveat == "Synthetic tasks: 1 of 1." and evaluation.to_pandas().synthetic.all()


@pytest.fixture
def url():
    with serving(Flask(__name__)) as url:
        yield url


@pytest.fixture(scope="module")
def templated(webshop_data):
    """As the server has them: a goal for every combination of a product's options, shuffled."""
    catalog, goals = open_catalog(webshop_data), []
    for asin, wish in catalog._templated.items():
        options = sorted(catalog.products[asin].options.items()) if wish.instruction else None
        for values in itertools.product(*(values for _, values in options)) if options is not None else ():
            named = ", and ".join(f"{name}: {value}" for (name, _), value in zip(options, values, strict=True))
            goals.append(
                (asin, f"{wish.instruction}{' with ' * bool(named)}{named}, and price lower than 9.00 dollars")
            )
    random.Random(0).shuffle(goals)
    return goals


def test_the_servers_templated_goals_are_split_by_product(templated, url, monkeypatch):
    monkeypatch.setattr(WebShopClient, "_open", lambda _, n: templated[n][1])
    assert len(templated) == 6910 and len({(asin, template_of(text)) for asin, text in templated}) == 415

    def products(**options):
        with closing(WebShopClient(url, **options)) as env:
            tasks = [env.tasks(split, 9999) for split in ("test", "dev", "train")]
            assert sum(map(len, tasks)) == 6910 and len(tasks[0]) >= 500 and all(map(env.is_synthetic, tasks[0]))
            return [{templated[int(task.id[5:])][0] for task in own} for own in tasks], env.split_name

    (own, name), (official, earlier_name) = products(), products(by_product=False)
    assert sum(map(len, own)) == 415 < sum(map(len, official)) and name != earlier_name == ""


def test_listed_test_goals_are_kept_out_of_training_and_must_be_peoples(url, tmp_path, monkeypatch):
    (file := tmp_path / "test_indices.json").write_text("[1600, 700, 3]")
    monkeypatch.setattr(WebShopClient, "_open", lambda _, n: f"i need thing {n}")
    with closing(WebShopClient(url, goals=1700, test_goals=file)) as env:
        test, dev, train = ({task.id for task in env.tasks(split, 9999)} for split in ("test", "dev", "train"))
        assert test == {"goal/3", "goal/700", "goal/1600"} and not test & (dev | train) and not dev & train
        monkeypatch.setattr(WebShopClient, "_open", lambda _, n: "Find me a mug")
        with pytest.raises(EnvError, match="is templated"):
            env.tasks("test", 1)
    with pytest.raises(InputError, match="goals from 0 to 999"):
        WebShopClient(url, goals=1000, test_goals=file)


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
