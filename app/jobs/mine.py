"""Mine supervision for the head scores, as the paper does: from tasks that fail without memory and succeed with it."""

from dataclasses import dataclass
from functools import partial

from agmr.app.runtime.runner import open_runner
from agmr.app.setup.endpoints import make_endpoint
from agmr.app.setup.outputs import check_output, write_output
from agmr.app.setup.settings import DEFAULT_MODEL, DEFAULT_STORE, OnProgress, PathLike, Settings, quiet
from agmr.cache.runs import Played
from agmr.cache.store import Store
from agmr.interp.agent.rollout import NO_MEMORY
from agmr.interp.errors import InputError, map_past_waits
from agmr.interp.heads.pairs import write_pair
from agmr.interp.protocols import Environment, Model
from agmr.interp.repair.key_steps import key_step_by_model, key_step_by_rules


@dataclass(frozen=True)
class Mined:
    """Of the training `tasks`, `helped` succeeded only with memory, and `pairs` of those had a key step."""

    tasks: int
    helped: int
    pairs: int


def mine_supervision(
    env: str | Environment,
    output: PathLike,
    *,
    model: PathLike | Model = DEFAULT_MODEL,
    store: PathLike | Store = DEFAULT_STORE,
    tasks: int = 40,
    seed: int = 0,
    settings: Settings | None = None,
    progress: OnProgress = quiet,
) -> Mined:
    """Write pairs for `find_heads(supervision=output, query="last")`.

    With the `llm` reflector, the endpoint's model names each key step and its segment. Otherwise rules do.
    """
    check_output(output)
    with open_runner("mine", env, model, store, seed, settings, progress) as runner, runner.running("mine") as job:
        by_model = runner.settings.reflector == "llm"
        name_key = (
            partial(key_step_by_model, make_endpoint(runner.settings, runner.store)) if by_model else key_step_by_rules
        )
        nearest = runner.nearest(runner.tasks("train", tasks), runner.seeds(job).memories())
        played = runner.play_all(job, Played("train"), nearest, "Playing with memory")
        won = {a.episode.task: a.episode for a in played if a.episode.success and a.episode.memory.segments}
        bare = runner.play_all(job, Played("train"), dict.fromkeys(won, NO_MEMORY), "Playing without memory")
        helped = [(won[a.episode.task], a.episode) for a in bare if not a.episode.success]
        keys = zip(helped, map_past_waits(lambda pair: name_key(*pair), helped), strict=True)
        lines = [write_pair(success, key.step, key.segment) for (success, _), key in keys if key]
        runner.report(job, len(nearest), len(nearest), "Finished")
    if not lines:
        raise InputError(
            f"no supervision in {len(nearest)} training tasks: {len(won)} succeeded with memory, {len(helped)} of "
            "those failed without it, and no key step was found. Try more tasks, or a stronger model."
        )
    write_output(output, "".join(lines).encode())
    return Mined(len(nearest), len(helped), len(lines))
