"""The demo: the loop on one runbook task for each kind of fault."""

from agmr.app.jobs.refine import Refinement, refine
from agmr.app.setup.settings import DEFAULT_MODEL, DEFAULT_STORE, OnProgress, PathLike, Settings, quiet
from agmr.cache.store import Store
from agmr.interp.envs.runbook.faults import FAULTS
from agmr.interp.protocols import Model

# A world in which the default model shows every pattern. It is an illustration; `agmr bench diagnosis` is the measure.
_SEED = 100


def demo(
    *, model: PathLike | Model = DEFAULT_MODEL, store: PathLike | Store = DEFAULT_STORE, progress: OnProgress = quiet
) -> Refinement:
    settings = Settings(batch=1)  # so that the viewer shows one repair after another
    return refine(
        "runbook",
        model=model,
        store=store,
        tasks=len(FAULTS),
        seed=_SEED,
        bank="demo",
        settings=settings,
        progress=progress,
    )
