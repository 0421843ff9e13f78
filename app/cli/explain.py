"""`agmr explain` and `steer`."""

import math
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

import agmr
from agmr.app.cli.evidence import EpisodeArgument, OwnModel, WantedOption
from agmr.app.cli.options import STORE, JsonOption, JudgeOptions, SamplesOption, StoreOption
from agmr.app.cli.output import print_json, print_table, progress_display, say, shorten
from agmr.app.cli.report import OWN_MODEL, print_findings, print_result
from agmr.interp.errors import InputError

if TYPE_CHECKING:
    from agmr.app.results.episode import Result
    from agmr.interp.evidence.experiments import Explanation
    from agmr.interp.records import Memory

ReachOption = Annotated[
    Literal["all", "action"] | None, Option(help="Whose attention the gradient's bias acts on. For one step, action.")
]
_SHOWN = 12  # segments


def explain(
    episode: EpisodeArgument,
    judges: JudgeOptions,
    step: Annotated[int | None, Option(help="The step to explain. Without it, influence at every step.")] = None,
    wanted: WantedOption = None,
    segment: Annotated[str | None, Option(help="The id of the rule that called for the right action.")] = None,
    reach: ReachOption = None,
    samples: SamplesOption = 10,
    model: OwnModel = None,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Find the rule that decides a step, by masking every rule and removing the strongest.

    With --endpoint, the test is to sample the step again on your own model, with each of the likeliest rules cut.
    """
    with progress_display() as progress:
        found = agmr.explain(
            episode, step, wanted=wanted, segment=segment, reach=reach, model=model, store=store, progress=progress,
            samples=samples, **judges.arguments(),
        )  # fmt: skip
    if not isinstance(found, agmr.Result):
        return (
            print_json(asdict(found))
            if as_json
            else _print_explanation(found, agmr.open_store(store).get(episode).episode.memory)
        )
    if as_json:
        return print_json({"episodes": [found.to_dict()]})
    _print_influence(found)
    return print_findings(found)


def steer(
    episode: EpisodeArgument,
    bias: Annotated[list[str] | None, Option(metavar="ID=NUMBER", help="Such as s3=2. Repeatable.")] = None,
    mask: Annotated[list[str] | None, Option(metavar="ID", help="Hide a segment from attention. Repeatable.")] = None,
    model: OwnModel = None,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Read an episode again with a bias on some segments' attention scores. The result gets an id of its own."""
    biases = dict(map(_bias, bias or ())) | dict.fromkeys(mask or (), -math.inf)
    with progress_display() as progress:
        result = agmr.steer(episode, biases, model=model, store=store, progress=progress)
    if as_json:
        return print_json({"episodes": [result.to_dict()]})
    print_result(result)
    return say(f"This is {result.episode.notes[-1]}.")


def _print_explanation(found: "Explanation", memory: "Memory") -> None:
    if found.resampled:
        texts, resampled = {s.id: s.text for s in memory.segments}, found.resampled
        tried = [
            ("as logged", resampled.logged, ""),
            *((f"{v.segment} {v.kind}", v.rate, texts[v.segment]) for v in resampled.variants),
        ]
        print_table(
            ("prompt", f"samples that {resampled.counted}", "95% interval", "text"),
            ((name, rate, "{:.0%} to {:.0%}".format(*rate.interval), shorten(text, 70)) for name, rate, text in tried),
        )
        say()
    elif any(effect.share is not None for effect in found.segments):
        _print_effects(found, memory)
    if found.summary:
        say(found.summary)
    for finding in found.findings:
        say(f"{finding.pattern}: {finding.explanation}")
    if found.proxy:
        say(f"{found.proxy} {OWN_MODEL}")


def _print_effects(found: "Explanation", memory: "Memory") -> None:
    """Every segment that was removed or boosted, and those of the rest whose masks did most."""
    what = "log p(wanted) - log p(taken)" if found.wanted else "log p(taken)"
    say(f"At step {found.step}, the margin, {what}, is {found.margin:+.2f} nats. A positive figure raises it.\n")
    held = [
        (effect, s.text) for effect, s in zip(found.segments, memory.segments, strict=True) if effect.share is not None
    ]
    strongest = sorted(
        held, key=lambda row: (row[0].removed is None and row[0].boosted is None, -abs(row[0].masked or 0))
    )
    rows = (
        (
            e.id,
            f"{e.share:.0%}",
            *("" if n is None else f"{n:+.2f}" for n in (e.influence, e.masked, e.removed, e.boosted)),
            shorten(text, 70),
        )
        for e, text in held
        if (e, text) in strongest[:_SHOWN]
    )
    print_table(("segment", "share", "influence", "masked", "removed", "boosted", "text"), rows)
    say(f"--json has the other {len(held) - _SHOWN} segments.\n" if len(held) > _SHOWN else "")


def _print_influence(result: "Result") -> None:
    import numpy as np

    values = np.nan_to_num(result.influence.values) if result.influence else result.matrix[:0]
    faint = abs(values).max() / 10
    rows = (
        (
            segment.id,
            "".join("." if abs(value) <= faint else "+" if value > 0 else "-" for value in row),
            f"{row[abs(row).argmax()]:+.2f} at {abs(row).argmax()}",
            shorten(segment.text, 60),
        )
        for segment, row in zip(result.segments, values, strict=True)
    )
    print_table(("segment", "influence by step", "peak", "text"), rows)


def _bias(option: str) -> tuple[str, float]:
    id_, _, number = option.partition("=")
    try:
        return id_.strip(), float(number)
    except ValueError:
        raise InputError(f"cannot read the bias {option!r}: write ID=NUMBER, such as s3=2") from None
