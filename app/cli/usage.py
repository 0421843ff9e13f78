"""`agmr usage`."""

from dataclasses import asdict
from typing import Annotated

from typer import Argument, Option

import agmr
from agmr.app.cli.options import STORE, JsonOption, StoreOption
from agmr.app.cli.output import print_json, print_table, say, shorten


def usage(
    episodes: Annotated[list[str] | None, Argument(help="Episode ids. By default, every episode in the store.")] = None,
    origin: Annotated[str | None, Option(help="Only episodes from this file name or environment.")] = None,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """For each rule: how often it was used, whether attention to it fades, and its breaches in the latest audit."""
    from agmr.interp.heads.names import format_heads

    rules = agmr.usage(episodes or (), origin=origin, store=store)
    if as_json:
        return print_json({"rules": [asdict(rule) | {"verdict": rule.verdict} for rule in rules]})
    for model, heads, query in dict.fromkeys((rule.model, rule.heads, rule.query) for rule in rules):
        measured_alike = [rule for rule in rules if (rule.model, rule.heads, rule.query) == (model, heads, query)]
        outcomes = [
            name for name in ("success", "failure", "unknown") if any(rule.episodes[name] for rule in measured_alike)
        ]
        say(f"{model}, heads {shorten(format_heads(heads), 60)}, query {query}", "bold")
        if any(rule.proxy for rule in measured_alike):
            say("Other models wrote these logs. A rule that this proxy does not attend to may still be needed.")
        print_table(
            ("source", *(f"used in {outcome}" for outcome in outcomes), "late / early", "broken", "", "text"),
            (
                (
                    rule.source,
                    *(f"{rule.used[outcome]} of {rule.episodes[outcome]}" for outcome in outcomes),
                    "" if rule.late_over_early is None else f"{rule.late_over_early:.2f}",
                    f"{rule.broken} of {rule.applied}" if rule.applied else rule.status,
                    rule.verdict,
                    shorten(rule.text, 60),
                )
                for rule in measured_alike
            ),
        )
        say()
    return None
