"""`python -m benchmarks checks`."""

from dataclasses import asdict
from typing import Annotated

from typer import Option

from agmr.app.cli.options import JsonOption
from agmr.app.cli.output import print_json, print_table, say


def checks(
    cases: Annotated[str, Option(help="test, dev (on which the checks were tuned) or a YAML file.")] = "test",
    seed: Annotated[int, Option(help="Chooses where in the logs the cases are planted.")] = 0,
    as_json: JsonOption = False,
) -> None:
    """Plant breaches and near misses in real logs, and count those that drafted checks and a text search report."""
    from benchmarks.checks import Share, bench_checks

    report = bench_checks(cases, seed=seed)
    if as_json:
        return print_json(asdict(report))

    def shown(share: Share) -> str:
        low, high = share.interval
        return f"{share.count} of {share.of}, {share.count / share.of:.1%} [{low:.0%}, {high:.0%}]" if share.of else "-"

    rows = (("checks", report.checks), ("text search", report.search))
    print_table(("judge", "precision", "recall"), ((name, shown(d.precision), shown(d.recall)) for name, d in rows))
    return say(
        f"\n{report.breaches} breaches and {report.near_misses} near misses, model-labelled; {report.drafted} of "
        f"{report.rules} rules got a check; Wilson 95% intervals. --json lists the mistakes."
    )
