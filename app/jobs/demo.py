"""The demo: the paper's loop on runbook, with one task for each kind of planted fault."""

from agmr.app.jobs.refine import Refinement, refine
from agmr.app.setup.settings import DEFAULT_MODEL, DEFAULT_STORE, OnProgress, PathLike, Settings, quiet
from agmr.cache.store import Store
from agmr.interp.envs.runbook.faults import FAULTS
from agmr.interp.protocols import Model


def demo(
    *,
    model: PathLike | Model = DEFAULT_MODEL,
    store: PathLike | Store = DEFAULT_STORE,
    endpoint: str | None = None,
    endpoint_model: str | None = None,
    progress: OnProgress = quiet,
) -> Refinement:
    """`refine` at its defaults, one task at a time, so that the viewer shows one repair after another."""
    settings = Settings(batch=1, endpoint=endpoint, endpoint_model=endpoint_model)
    return refine(model=model, store=store, tasks=len(FAULTS), bank="demo-0", settings=settings, progress=progress)
