"""Four ways to score a head as a retrieval head, each with the same scores on bootstrap resamples of its pairs."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from agmr.interp.context.prompt import Prompt, episode_prompts, passes, step_prompt
from agmr.interp.errors import InputError
from agmr.interp.evidence.ablation import MATTERS, ablations
from agmr.interp.evidence.utilization import attention_rows, segment_attention
from agmr.interp.heads.names import all_heads
from agmr.interp.heads.supervision import Example
from agmr.interp.protocols import Model
from agmr.interp.records import Floats, HeadMethod, HeadScores, Placement, Query, Step

RESAMPLES = 100
NULL_QUERY = "N/A"
_RIDGE = 0.1  # of the largest head's energy: close heads then share their weight
_NO_HEAD = 1e-9
_CANDIDATES = 128
_QUESTION = "?question"
OwnScore = Callable[[Floats, slice], ArrayLike]
"""One number for each head, from a pair's attention [head, position] and the positions of its key."""


def head_scores(
    model: Model,
    examples: Iterable[Example],
    query: Query = "action",
    method: HeadMethod | OwnScore = "paper",
    name: str = "",
) -> HeadScores:
    """`name` is what the supervision set is called in reports. A user's score counts as imported, under its name."""
    if method == "fitted":
        steps = [step for example in examples for step in _ablated_steps(model, example, query)]
        count, scorer = len(steps), _fitter(steps)
    else:
        built_in = {"paper": paper_score, "copy": copy_score, "qr": query_focused_score}
        per_pair = built_in[method] if isinstance(method, str) else partial(_own_score, method)
        values = np.array([value for example in examples for value in per_pair(model, example, query)])
        count, scorer = len(values), lambda counts: counts @ values / (1 if method == "paper" else len(values))
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    scores = np.array([scorer(counts) for counts in (np.ones(count), *draws)], np.float32)
    # A hybrid model's other layers rank below every head.
    floor = min(0, 2 * scores.min()) - _NO_HEAD
    shaped = np.full((len(scores), model.info.layers, model.info.heads), floor, np.float32)
    layers, heads = np.array(all_heads(model.info)).T
    shaped[:, layers, heads] = scores
    if not isinstance(method, str):
        name = f"the score {getattr(method, '__name__', type(method).__name__)} on {count} pairs of {name}"
        return HeadScores(shaped[0], shaped[1:], model.info, "imported", query, name, count)
    return HeadScores(shaped[0], shaped[1:], model.info, method, query, name, count)


def paper_score(model: Model, example: Example, query: Query) -> Iterator[Floats]:
    """The paper's score for each pair: attention from q to the key context's tokens. Pairs are summed."""
    prompts, keys = _keyed(model, example)
    for t, rows in attention_rows(model, prompts, all_heads(model.info), query):
        yield rows[:, keys[t].start : keys[t].stop].sum(axis=1)


def _own_score(score: OwnScore, model: Model, example: Example, query: Query) -> Iterator[Floats]:
    """Pairs are averaged."""
    prompts, keys = _keyed(model, example)
    for t, rows in attention_rows(model, prompts, all_heads(model.info), query):
        values = np.asarray(score(rows, slice(keys[t].start, keys[t].stop)), np.float32)
        if values.shape != (len(rows),) or not np.isfinite(values).all():
            fault = "a number that is not finite" if values.shape == (len(rows),) else f"the shape {values.shape}"
            raise InputError(f"a score must give one finite number for each of the {len(rows)} heads, and gave {fault}")
        yield values


def copy_score(model: Model, example: Example, query: Query) -> Iterator[Floats]:
    """Wu et al.'s retrieval score: the share of the key's tokens that a head copies. Pairs are averaged.

    A head copies a token if, while the answer's token is predicted, its strongest attention is on that same token in
    the key. The answer is given, not decoded, and `query` plays no part.
    """
    (prompts, keys), heads = _keyed(model, example), all_heads(model.info)
    for steps in passes(prompts):
        ids = np.array(prompts[steps[-1]].ids)
        rows = model.attend(ids.tolist(), [[p - 1] for t in steps for p in prompts[t].action], heads)
        for t in steps:
            copied = np.zeros((len(heads), len(ids)), bool)
            for position in prompts[t].action:
                strongest = next(rows).argmax(axis=1)
                copied[np.arange(len(heads)), strongest] |= ids[strongest] == ids[position]
            yield copied[:, keys[t].start : keys[t].stop].mean(axis=1, dtype=np.float32)


def query_focused_score(model: Model, example: Example, query: Query) -> Iterator[Floats]:
    """QRHead's score: attention from the question's tokens to the key, less that from a null question in its place.

    The question is the last line before the answer. Pairs are averaged, and `query` plays no part.
    """
    for step, key in zip(example.episode.steps, example.keys, strict=True):
        if key:
            yield _asked(model, example, step, key, None) - _asked(model, example, step, key, NULL_QUERY)


def _asked(model: Model, example: Example, step: Step, key: str, instead: str | None) -> Floats:
    episode, index = example.episode, step.message - 1
    messages, text = list(episode.messages), episode.messages[index].content.rstrip()
    start = text.rfind("\n") + 1
    if any(p.message == index and p.tail > start for p in episode.placements):
        raise InputError("the qr score needs a question on the prompt's last line, after the key")
    text = text[:start] + (instead or text[start:])
    messages[index] = replace(messages[index], content=text)
    placements = (*episode.placements, Placement(_QUESTION, index, start, len(text), len(text)))
    prompt = step_prompt(model.tokenizer, replace(episode, messages=tuple(messages), placements=placements), step)
    question, span = prompt.segments[_QUESTION], prompt.segments[key]
    (rows,) = model.attend(prompt.ids[: question.stop], [question], all_heads(model.info))
    return np.asarray(rows[:, span.start : span.stop].sum(axis=1))


def _keyed(model: Model, example: Example) -> tuple[list[Prompt], list[range]]:
    pairs = [pair for pair in zip(episode_prompts(model, example.episode), example.keys, strict=True) if pair[1]]
    return [prompt for prompt, _ in pairs], [prompt.segments[key] for prompt, key in pairs]


def _ablated_steps(model: Model, example: Example, query: Query) -> Iterator[tuple[Floats, Floats]]:
    """Attention [segment, head] beside the masking's effect [segment], at each step where some segment matters."""
    episode = example.episode
    attention = segment_attention(model, episode.memory, episode_prompts(model, episode), all_heads(model.info), query)
    *_, ablation = ablations(model, episode)
    for t, drops in enumerate(np.nan_to_num(ablation.drops).T):
        if drops.max() > MATTERS and np.ptp(drops.clip(0)) > 0:
            yield attention[:, :, t].T, drops.clip(0)


def _fitter(steps: list[tuple[Floats, Floats]]) -> Callable[[np.ndarray], np.ndarray]:
    """As AT2 does, a weight for each head, such that weighted attention tracks the effect of masking within a step.

    Ours are non-negative least squares on centred steps, with a ridge, and sum to 1.
    """
    from scipy.optimize import nnls

    if not steps:
        raise InputError(f"no heads can be fitted: masking no segment cost this model an action {MATTERS} nats")
    centred = [(x - x.mean(axis=0), y - y.mean()) for x, y in steps]
    x = np.vstack([x / np.linalg.norm(x.mean(axis=1)) for x, _ in centred]).astype(float)
    y = np.hstack([y / np.linalg.norm(y) for _, y in centred])
    best = np.argsort(-(x.T @ y))[:_CANDIDATES]  # a fit over thousands of heads, a hundred times over, is slow
    ridge = _RIDGE * (x**2).sum(axis=0).max() * np.eye(len(best))

    def fit(counts: np.ndarray) -> np.ndarray:
        weighted = x[:, best].T * np.repeat(counts, [len(drops) for _, drops in steps])
        root = np.linalg.cholesky(weighted @ x[:, best] + ridge)
        weights = np.zeros(x.shape[1])
        weights[best] = nnls(root.T, np.linalg.solve(root, weighted @ y))[0]
        return weights / (weights.sum() or 1)

    return fit


def retrieval_accuracy(model: Model, examples: Iterable[Example]) -> tuple[float, int]:
    """How often the model picks each keyed step's action from among all of its episode's, and out of how many."""
    right = []
    for example in examples:
        prompts, _ = _keyed(model, example)
        actions = [(*prompt.ids[prompt.length :], model.tokenizer.end_of_turn) for prompt in prompts]
        options = sorted(set(actions))
        right += [options[model.choose(p.ids[: p.length], options)] == a for p, a in zip(prompts, actions, strict=True)]
    return float(np.mean(right)), len(right)
