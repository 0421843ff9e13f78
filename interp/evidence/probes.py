"""What a model must read for one decision, and each segment's influence on that decision: d lead / d bias.

A decision's lead is its margin, or in a choice among options the margin at the token that decides.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from agmr.interp.context.actions import at_step, forks_between, option_ids, sides_of
from agmr.interp.context.prompt import Prompt, last_prompt, open_prompt, shared_prefix, visible
from agmr.interp.context.trajectory import ACTION
from agmr.interp.protocols import Model, Steerable
from agmr.interp.records import Case, Floats, Reach, Reading

_SOFTNESS = 2.0  # nats


@dataclass(frozen=True, eq=False)
class WholeAction:
    """Its lead is the step's margin."""

    readings: Sequence[Reading]
    signs: Floats

    @classmethod
    def of(cls, model: Model, case: Case, reach: Reach = "all") -> "WholeAction":
        readings, signs = [], list[float]()
        for action, sign in ((case.wanted, 1), (None, -1)) if case.wanted else ((None, 1),):
            prompt = last_prompt(model, at_step(case.episode, case.step, action))
            readings.append(_reading(case, prompt, [(p, prompt.ids[p]) for p in prompt.action], reach))
            signs += [sign] * len(prompt.action)
        return cls(readings, np.array(signs, np.float32))

    def lead(self, picks: Floats) -> float:
        return float(picks @ self.signs)

    def slopes(self, picks: Floats) -> Floats:
        """The lead's derivative by each pick."""
        return self.signs


@dataclass(frozen=True, eq=False)
class OptionChoice:
    """A decision among options, as decoding makes it: token by token.

    At each fork on the wanted option's path, its token has a margin over the best other. The least of those is the
    lead, so it is positive exactly where the agent would choose the wanted option.
    """

    readings: Sequence[Reading]
    forks: Sequence[range]  # each fork's picks, of which the first is the wanted token
    options: Sequence[str]  # for each pick, an option that it leads to

    @classmethod
    def of(cls, model: Model, case: Case, reach: Reach = "all") -> "OptionChoice":
        episode, step = case.episode, case.episode.steps[case.step]
        shown = visible(episode.messages[: step.message], episode.placements, step.dropped)
        prompt = open_prompt(model.tokenizer, *shown, ACTION)
        names = list(dict.fromkeys([case.wanted or case.taken, *step.options]))
        alive = dict(zip(names, option_ids(model.tokenizer, names), strict=True))
        path, picks, forks, options = alive[names[0]], list[tuple[int, int]](), [], list[str]()
        for depth, token in enumerate(path):
            leads = {ids[depth]: name for name, ids in alive.items()}  # the wanted token comes first
            if len(leads) > 1:
                forks.append(range(len(picks), len(picks) + len(leads)))
                picks += [(prompt.length + depth, lead) for lead in leads]
                options += leads.values()
            alive = {name: ids for name, ids in alive.items() if ids[depth] == token}
        return cls([_reading(case, prompt.followed_by((), path), picks, reach)], forks, options)

    @classmethod
    def between(cls, model: Model, case: Case, reach: Reach = "all") -> "OptionChoice":
        """With no list, the one rival is the action taken, at each place where the two differ."""
        wanted, taken = (last_prompt(model, side) for side in sides_of(case.episode, case.step, case.wanted))
        end = model.tokenizer.end_of_turn  # so that an action can lose to a longer one that starts with it
        ids = (*wanted.ids, end)
        picks = [pick for at, rival in forks_between(ids, (*taken.ids, end)) for pick in ((at, ids[at]), (at, rival))]
        forks, options = (
            [range(n, n + 2) for n in range(0, len(picks), 2)],
            [case.wanted, case.taken] * (len(picks) // 2),
        )
        return cls([_reading(case, replace(wanted, ids=ids), picks, reach)], forks, options)

    def lead(self, picks: Floats) -> float:
        return min(self.at_forks(picks))

    def at_forks(self, picks: Floats) -> tuple[float, ...]:
        return tuple(float(picks[fork[0]] - picks[fork[1:]].max()) for fork in self.forks)

    def slopes(self, picks: Floats) -> Floats:
        """Rivals share the slope by their probability, which a lone best one would make jump."""
        fork = min(self.forks, key=lambda fork: picks[fork[0]] - picks[fork[1:]].max())
        slopes, rivals = np.zeros_like(picks), np.exp(picks[fork[1:]] - picks[fork[1:]].max())
        slopes[fork] = [1, *(-rivals / rivals.sum())]
        return slopes

    def log_prob(self, picks: Floats) -> float:
        """Of the wanted option, when only the options can be written."""
        return sum(float(picks[fork[0]] - np.logaddexp.reduce(picks[fork])) for fork in self.forks)

    def chosen(self, picks: Floats) -> str:
        """An option down the first wrong turn, or nothing if there is none."""
        turns = (fork[int(picks[fork].argmax())] for fork in self.forks if picks[fork].argmax())
        return next((self.options[turn] for turn in turns), "")


Probe = WholeAction | OptionChoice
"""What a model must read for one decision. Its methods take the log-probabilities of all its picks, end to end."""


def has_options(case: Case) -> bool:
    """Whether the agent chose this action from a list."""
    step = case.episode.steps[case.step]
    return len(set(step.options)) > 1 and case.episode.messages[step.message].content.startswith(ACTION)


def probe(model: Model, case: Case, reach: Reach = "all") -> Probe:
    """What the search measures: a choice, or an action's own probability where it has no rival."""
    return (OptionChoice.of if has_options(case) else OptionChoice.between if case.wanted else WholeAction.of)(
        model, case, reach
    )


def read_probes(model: Steerable, probes: Sequence[Probe]) -> list[Floats]:
    """Each probe's picks. All share one pass."""
    found = iter(model.score([reading for probe in probes for reading in probe.readings]))
    return [np.concatenate([next(found) for _ in probe.readings]) for probe in probes]


def leads(model: Steerable, probes: Sequence[Probe]) -> Floats:
    picks = read_probes(model, probes)
    return np.array([probe.lead(values) for probe, values in zip(probes, picks, strict=True)], np.float32)


def influence(model: Steerable, probes: Sequence[Probe], slopes: Sequence[Floats], each: bool = False) -> Floats:
    """influence[l] = d lead / d b_l at b = 0: summed over the probes by one backward pass, or a row for `each`."""
    weights = np.concatenate(slopes)[None]
    if each:
        weights = weights * np.repeat(np.eye(len(probes), dtype=np.float32), list(map(len, slopes)), axis=1)
    found = model.gradient([reading for probe in probes for reading in probe.readings], weights)
    return found if each else found[0]


def tokens_of(probes: Sequence[Probe]) -> int:
    """What one pass over the probes reads, with nothing cached and each shared prefix counted once."""
    paths = sorted(tuple(r.ids[: max(position for position, _ in r.picks)]) for probe in probes for r in probe.readings)
    return sum(len(path) - shared_prefix(path, before) for before, path in pairwise([(), *paths]))


def _reading(case: Case, prompt: Prompt, picks: Sequence[tuple[int, int]], reach: Reach) -> Reading:
    spans = [prompt.segments.get(segment.id, range(0)) for segment in case.episode.memory.segments]
    return Reading(prompt.ids, picks, spans, prompt.length - 1 if reach == "action" else 0)


def credit(probed: Probe, lead: float) -> tuple[float, float]:
    """How nearly right a decision is, from 0 to 1, and the derivative of that by the lead.

    It is steepest at a lead of 0, so decisions that can still be turned count most. An action with nothing to be set
    against gets its probability per token.
    """
    if isinstance(probed, WholeAction):
        each = math.exp(lead / len(probed.signs))
        return each, each / len(probed.signs)
    return 0.5 + math.atan(lead / _SOFTNESS) / math.pi, _SOFTNESS / (math.pi * (_SOFTNESS**2 + lead**2))
