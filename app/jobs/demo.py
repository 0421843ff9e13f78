"""The demo: the loop on one runbook task for each kind of fault."""

from __future__ import annotations

from agmr.app.jobs.refine import Refinement, refine
from agmr.app.models import PathLike
from agmr.app.settings import DEFAULT_MODEL, DEFAULT_STORE, OnProgress, quiet
from agmr.cache.store import Store
from agmr.interp.envs.runbook.env import Runbook
from agmr.interp.envs.runbook.families import TUNING_FAMILIES
from agmr.interp.protocols import Model

# A world in which the default model shows every pattern. It is an illustration; `agmr bench diagnosis` is the measure.
_SEED = 100


def demo(
    *, model: PathLike | Model = DEFAULT_MODEL, store: PathLike | Store = DEFAULT_STORE, progress: OnProgress = quiet
) -> Refinement:
    env = Runbook(_SEED, families=TUNING_FAMILIES)
    return refine(env, model=model, store=store, tasks=len(TUNING_FAMILIES), seed=_SEED, bank="demo", progress=progress)
