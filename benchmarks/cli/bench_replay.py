"""`python -m benchmarks replay`."""

from dataclasses import asdict
from typing import Annotated, Literal

from typer import Option

from agmr.app.cli.options import JsonOption, ModelOptions, grouped
from agmr.app.cli.output import print_json, print_table, progress_display, say
from agmr.app.setup.endpoints import open_endpoint


@grouped
def replay(
    model: ModelOptions,
    half: Annotated[Literal["held-out", "tuning"], Option(help="Nothing was tuned on the held-out half.")] = "held-out",
    sets: Annotated[int | None, Option(min=1, help="At most this many of the half's 24 sets.")] = None,
    endpoint: Annotated[str | None, Option(help="A language model that says what an edit asks for.")] = None,
    endpoint_model: Annotated[str | None, Option(help="Its name at the endpoint.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Put right, opposite, quoting and irrelevant edits to the replay of `agmr verify`, and count those that pass."""
    from benchmarks.replay_check import bench_replay

    remote = open_endpoint(endpoint, endpoint_model, {}, None) if endpoint else None
    with progress_display() as progress:
        report = bench_replay(model=model.lazy(), half=half, sets=sets, endpoint=remote, progress=progress)
    if as_json:
        return print_json(asdict(report))

    def share(count: int, n: int, interval: tuple[float, float]) -> str:
        return f"{count} of {n}, {count / n:.0%} [{interval[0]:.0%}, {interval[1]:.0%}]"

    print_table(
        ("edit", "accepted", "unproven", "rejected", "accepted by gain alone", "by the endpoint alone"),
        (
            (
                kind,
                share(p.accepted, p.n, p.interval),
                p.unproven,
                p.rejected,
                share(p.by_gain, p.n, p.by_gain_interval),
                p.by_asking if endpoint else "",
            )
            for kind, p in report.kinds.items()
        ),
    )
    return say(f"\n{report.model}, on the {report.half} half; the edits are model-labelled; exact 95% intervals.")
