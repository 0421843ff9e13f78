"""What every environment promises, against its real simulator."""

from contextlib import closing
from itertools import pairwise

import pytest
from helpers import WordEmbedder, walk, write_topics

import agmr
from agmr.app.setup.plugins import make_env
from agmr.app.setup.settings import ENVIRONMENTS
from agmr.interp.context.trajectory import action_of
from agmr.interp.protocols import Abilities, Environment

OPTIONS = {
    "dataset": lambda fixture: dataset_options(fixture("tmp_path_factory").mktemp("dataset")),
    "runbook": lambda fixture: {"faults": False},
    "runbook-long": lambda fixture: {"delay": 2},
    "scienceworld": lambda fixture: fixture("java") or {"task_types": "lifespan-longest-lived", "max_steps": 3},
    "alfworld": lambda fixture: {"data": str(fixture("small_games")), "max_steps": 2, "seeds": 1},
    "webshop": lambda fixture: {"data": str(fixture("webshop_data")), "page_size": 2, "max_steps": 3},
    "webshop-http": lambda fixture: {"url": fixture("agentgym"), "max_steps": 3},
}


def dataset_options(folder):
    options = write_topics(folder)
    (folder / "data.csv").write_text(
        "input,answer\n" + "".join(f"item {n},{('fruit', 'tool')[n % 2]}\n" for n in range(40))
    )
    return options


@pytest.fixture(scope="module", params=ENVIRONMENTS)
def world(request):
    options = OPTIONS[request.param](request.getfixturevalue)
    with closing(make_env(request.param, 0, options)) as env:
        yield request.param, options, env


def test_tasks_are_seeded_and_in_one_split_only(world):
    name, options, env = world
    assert isinstance(env, Environment) and env.name and env.instructions and env.max_steps > 0
    tasks = {split: env.tasks(split, 4) for split in ("train", "dev", "test")}
    assert len({task.id for own in tasks.values() for task in own if task.description}) == 12
    assert env.tasks("test", 2) == tasks["test"][:2]
    with closing(make_env(name, 0, options)) as same, closing(make_env(name, 1, options)) as other:
        assert same.name == env.name and same.tasks("test", 4) == tasks["test"] != other.tasks("test", 4)


def test_a_task_starts_afresh_and_nonsense_is_refused(world):
    *_, env = world
    (task,) = env.tasks("dev", 1)
    start = env.reset(task)
    assert start.options and not (start.done or start.rejected) and start.reward < 1
    refused = env.step("sing a song of sixpence")
    assert refused.rejected and refused.observation and refused.done == (env.max_steps == 1)
    assert refused.done or 0 <= env.step(refused.options[0]).reward <= 1
    again = env.reset(task)
    assert (sorted(again.observation.split()), again.reward) == (sorted(start.observation.split()), start.reward)
    with pytest.raises(agmr.AgmrError):
        env.reset(agmr.Task("nowhere/0", "Nothing."))


def test_our_agent_can_take_each_gold_path_and_wins_a_task_that_no_split_has(world):
    name, _, env = world
    seeded = Abilities.of(env).seed_memories is not None
    assert seeded == (name not in ("runbook-long", "webshop-http"))
    for memory in env.seed_memories() if seeded and name != "dataset" else ():
        source = memory.segments[0].source.removeprefix("gold path of ").partition(",")[0]
        id_ = source if name != "runbook" else f"{source}/{''.join(filter(str.isdigit, memory.task))}"
        assert id_ not in {task.id for split in ("train", "dev", "test") for task in env.tasks(split, 6)}
        episode, _ = walk(env, agmr.Task(id_, memory.task), map(action_of, memory.segments), memory)
        assert (episode.reward, episode.steps[-1].progress, len(episode.steps)) == (1, 1, len(memory.segments))


def test_our_agent_can_give_each_answer_of_a_dataset(tmp_path):
    env = make_env("dataset", 0, dataset_options(tmp_path))
    assert {walk(env, task, [env.answer(task)])[0].reward for task in env.tasks("train", 20)} == {1}


def test_our_agent_can_do_every_ticket_even_one_that_comes_twice():
    env, twice = make_env("runbook-long"), 0
    for task in env.tasks("train", 300):
        env.reset(task)
        actions = list(map(" ".join, env._queue))
        if any(a == b for a, b in pairwise(actions)):
            episode, twice = walk(env, task, actions)[0], twice + 1
            assert episode.success and not any(step.rejected for step in episode.steps)
    assert twice


def test_our_agent_can_take_a_gold_path_through_the_server(agentgym, webshop_data):
    shop = make_env("webshop", 0, {"data": str(webshop_data)})
    tasks = shop.tasks("test", 100)  # the server's goal n is the shop's task n
    n, path = next((n, path) for n, task in enumerate(tasks) if len(path := shop._gold(shop._goals[task.id])) > 3)
    with closing(make_env("webshop-http", 0, {"url": agentgym})) as env:
        assert walk(env, agmr.Task(f"goal/{n}", tasks[n].description.partition(", and price")[0]), path)[0].success


def test_a_batch_plays_it_and_measures_c(world, tiny, tmp_path):
    name, options, env = world
    settings = agmr.Settings(heads="1-0", embedder=WordEmbedder(), min_similarity=0, env_options=options, batch=2)
    results = agmr.run(name, model=tiny, store=tmp_path, tasks=2, split="dev", settings=settings)
    assert len({result.id for result in results}) == 2
    for result in results:
        assert result.steps and result.matrix.shape == (len(result.segments), len(result.steps))
        assert (result.matrix > 0).all() and bool(result.segments) == bool(Abilities.of(env).seed_memories)
