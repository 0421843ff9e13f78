"""One decision under a range of biases on one segment: how likely each action becomes, and what the model writes."""

from dataclasses import dataclass

from agmr.interp.context.actions import at_step
from agmr.interp.context.prompt import last_prompt
from agmr.interp.evidence.interventions import SegmentBias
from agmr.interp.evidence.margins import action_log_probs
from agmr.interp.protocols import Steerable
from agmr.interp.records import Case, digest

BIASES = (0.0, None, 2.0, -2.0, 4.0, 1.0)  # the most telling first, since each costs a pass. None is a mask
_SPARE_TOKENS, _MOST_TOKENS = 8, 48


@dataclass(frozen=True)
class Stop:
    """`taken` and `wanted` are the actions' log-probabilities. `written` is greedy, and `cut` if it went on."""

    bias: float | None
    taken: float
    wanted: float | None
    written: str
    cut: bool

    @property
    def margin(self) -> float:
        """log p(wanted) - log p(taken), or log p(taken) where no action is wanted."""
        return self.taken if self.wanted is None else self.wanted - self.taken


@dataclass(frozen=True)
class Sweep:
    """`stops` run from the mask to the strongest boost."""

    episode: str
    step: int
    segment: str
    wanted: str
    stops: tuple[Stop, ...] = ()


def sweep_key(episode_id: str, step: int, segment: str) -> str:
    """Of the latest sweep there, in the store."""
    return digest("sweep", episode_id, step, segment)


def read_stop(model: Steerable, case: Case, segment: str, bias: float | None) -> Stop:
    """All three readings go on from one prompt, so its KV cache is filled once."""
    steering = SegmentBias(((segment, bias),))
    sides = [at_step(case.episode, case.step, action) for action in (None, *filter(None, [case.wanted]))]
    taken, *wanted = (float(action_log_probs(model, side, steering)[0]) for side in sides)
    prompts = [last_prompt(model, side) for side in sides]
    limit = min(_MOST_TOKENS, _SPARE_TOKENS + max(len(prompt.action) for prompt in prompts))
    with steering.applied(model, prompts[0]):
        written = model.generate(prompts[0].ids[: prompts[0].length], max_tokens=limit)
    return Stop(bias, taken, wanted[0] if wanted else None, model.tokenizer.decode(written), len(written) == limit)
