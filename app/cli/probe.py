"""`agmr probe`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import agmr
from agmr.app.cli.logs import MemoryOption
from agmr.app.cli.options import STORE, ModelOptions, StoreOption
from agmr.app.cli.output import progress_display, say, warn


def probe(
    model: ModelOptions,
    logs: Annotated[list[Path], Argument(help="Log files or folders.")],
    labels: Annotated[Path, Option(help="The steps that broke a rule: CSV or JSONL, with episode and step.")],
    output: Annotated[Path, Option("--output", "-o", help="The probe's file.")] = Path("agmr-probe.json"),
    memory: MemoryOption = None,
    store: StoreOption = STORE,
) -> None:
    """Fit the probe of `agmr audit --suspects` to your own model and labels."""
    with progress_display() as progress:
        fitted = agmr.fit_probe(
            logs, labels, memory=memory, output=output, model=model.lazy(), store=store, progress=progress,
            skipped=lambda file, reason: warn(f"skipped {file}: {reason}"),
        )  # fmt: skip
    say(f"Wrote {output}, for `agmr audit --suspects N --probe`. {fitted.note} Chance is 0.50.")
