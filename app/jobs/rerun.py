"""Judge an edit by playing a stored episode's task again."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext

from agmr.app.memory.verdicts import rerun_sentence
from agmr.app.runtime.runner import play
from agmr.app.setup.plugins import make_env, make_refiner, make_reflector
from agmr.app.setup.settings import OnProgress, Settings
from agmr.cache.runs import Recipe
from agmr.cache.store import Store
from agmr.interp.agent.rollout import Agent, state_key_of
from agmr.interp.context.edits import apply_edits
from agmr.interp.errors import InputError
from agmr.interp.protocols import Environment, Model
from agmr.interp.records import Analysis, Edit, Memory, Verdict
from agmr.interp.repair.gates import Attempt, Success
from agmr.interp.repair.loop import diagnose

Player = Callable[[Memory], Analysis]


@contextmanager
def player(
    analysis: Analysis,
    env: str | Environment,
    recipe: Recipe,
    model: Model,
    store: Store,
    progress: OnProgress,
) -> Iterator[Player]:
    """Plays the episode's task with any memory, as the same agent in the same world."""
    made = make_env(env, recipe.seed, recipe.options)
    agent = Agent(model, analysis.utilization.heads, analysis.utilization.query, recipe.decoding)

    def stepped(step: int, action: str) -> None:
        progress(step, made.max_steps, f"Re-running: {action}")

    def again(memory: Memory) -> Analysis:
        # Where repeats are barred by state, the episode may be from before that rule, and is then no fair baseline.
        if memory == analysis.episode.memory and not state_key_of(agent, made):
            return analysis
        played = play(agent, made, store, analysis.episode.task, memory, stepped)
        if not played.findings:
            store.put_findings(played := diagnose(played, make_reflector(Settings(), model), make_refiner(Settings())))
        return played

    with closing(made) if isinstance(env, str) else nullcontext():
        if made.name != analysis.episode.origin:
            raise InputError(f"episode {analysis.id} ran in {analysis.episode.origin}, not in {made.name}")
        yield again


def rerun(again: Player, before: Analysis, edits: tuple[Edit, ...]) -> Verdict:
    """As in the loop, an edit is accepted if the task succeeds with it."""
    after = again(edited := apply_edits(before.episode.memory, edits))
    old, new = before.episode.reward or 0.0, after.episode.reward or 0.0
    had, has = before.utilization.memory_tokens, after.utilization.memory_tokens
    said = rerun_sentence(old, new, had, has)
    ruling = Success().judge(Attempt(before.episode.task, before.episode.memory, edited, old, new))
    return Verdict(before.id, edits, "re-run", ruling.kept, said, old, new, has - had, rerun=after.id)
