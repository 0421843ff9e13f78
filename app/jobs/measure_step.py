"""Add a step to a stored episode of a log."""

from agmr.app.jobs.analyze import read_episode, steps_key
from agmr.app.results.breaches import with_findings
from agmr.app.results.episode import Result
from agmr.app.setup.models import model_of
from agmr.app.setup.settings import OnProgress, PathLike, quiet
from agmr.cache.store import Store
from agmr.interp.context.fit import Fitter
from agmr.interp.context.steps import as_logged, with_steps
from agmr.interp.protocols import Model
from agmr.interp.records import Analysis
from agmr.interp.repair.rules import RuleReflector


def holds_its_log(analysis: Analysis) -> bool:
    """Whether it can gain steps. A replay cannot, nor a long log that an earlier release stored in shortened form."""
    u = analysis.utilization
    return steps_key(analysis.model, u.heads, u.query, analysis.episode) == analysis.id


def measure_step(
    analysis: Analysis, step: int, store: Store, model: PathLike | Model | None = None, progress: OnProgress = quiet
) -> Result:
    """The store has the log and the rules as they were, so no file is read. The step is not taken to be wrong."""
    analysis.episode.step(step)
    progress(0, 0, "Loading the model")
    loaded, log, u = model_of(analysis, model), as_logged(analysis.episode), analysis.utilization
    episode = with_steps(log, {step: Fitter(loaded.tokenizer, log, log.window or loaded.info.context).step(step)})
    progress(0, 0, f"Reading step {step}")
    result = read_episode(loaded, episode, u.heads, u.query, store, analysis.id)
    breaches = [breach for breach in store.audits.breaches(result.id) if breach.step == step]
    return with_findings(result, RuleReflector(breaches=breaches), store) if breaches else result
