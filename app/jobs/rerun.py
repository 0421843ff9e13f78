"""The gate that plays a stored episode's task again, as the same agent in the same world."""

from contextlib import closing, nullcontext
from dataclasses import dataclass

from agmr.app.results.origins import share_origin
from agmr.app.runtime.episodes import play
from agmr.app.setup.fingerprint import env_fingerprint
from agmr.app.setup.plugins import make_env, make_refiner, make_reflector
from agmr.app.setup.settings import OnProgress, Settings
from agmr.cache.runs import Recipe
from agmr.cache.store import Store
from agmr.interp.agent.rollout import Agent, episode_key
from agmr.interp.errors import InputError
from agmr.interp.protocols import Environment, Model
from agmr.interp.records import Analysis, Memory, Task, Verdict
from agmr.interp.repair.gates import Attempt
from agmr.interp.repair.loop import diagnose
from agmr.interp.repair.rerun import Rerun


@dataclass(frozen=True)
class StoredRerun:
    analysis: Analysis
    env: str | Environment
    recipe: Recipe
    model: Model
    store: Store
    progress: OnProgress

    def judge(self, attempt: Attempt) -> Verdict:
        analysis, env = self.analysis, make_env(self.env, self.recipe.seed, self.recipe.options)
        read, recipe = analysis.utilization, self.recipe
        code = env_fingerprint(env, recipe)
        agent = Agent(self.model, read.heads, read.query, recipe.decoding, recipe.thought_tokens, env_code=code)

        def stepped(step: int, action: str) -> None:
            self.progress(step, env.max_steps, f"Re-running: {action}")

        def again(task: Task, memory: Memory) -> Analysis:
            # An episode that a server played, or that had other rules or other code, is no fair baseline.
            if episode_key(agent, env, task, memory) == analysis.id:
                return analysis
            played = play(agent, env, self.store, task, memory, stepped)
            if not played.findings:
                played = diagnose(played, make_reflector(Settings(), self.model), make_refiner(Settings()))
                self.store.put_findings(played)
            share_origin(analysis.id, played.id, self.store)
            return played

        with closing(env) if isinstance(self.env, str) else nullcontext():
            if env.name != analysis.episode.origin:
                raise InputError(f"episode {analysis.id} ran in {analysis.episode.origin}, not in {env.name}")
            return Rerun(again).judge(attempt)
