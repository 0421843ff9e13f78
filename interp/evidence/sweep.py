"""One decision under a range of biases on one segment: how likely each action becomes, and what the model writes."""

from dataclasses import dataclass

from agmr.interp.context.actions import at_step
from agmr.interp.context.prompt import last_prompt
from agmr.interp.evidence.steering import steered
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
    actions = [None, case.wanted] if case.wanted else [None]
    taken, *wanted = prompts = [last_prompt(model, at_step(case.episode, case.step, action)) for action in actions]
    limit = min(_MOST_TOKENS, _SPARE_TOKENS + max(len(prompt.action) for prompt in prompts))
    with steered(model, taken, () if bias == 0 else ((segment, bias),)):
        scores = [float(model.log_probs(prompt.ids, prompt.action).sum()) for prompt in prompts]
        written = model.generate(taken.ids[: taken.length], max_tokens=limit)
    return Stop(bias, scores[0], scores[1] if wanted else None, model.tokenizer.decode(written), len(written) == limit)
