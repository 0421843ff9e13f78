"""`agmr heads` and `mine`."""

from pathlib import Path
from shlex import quote
from typing import Annotated, Literal

from typer import Option

import agmr
from agmr.app.cli.options import (
    STORE,
    EnvOption,
    JsonOption,
    LoopOptions,
    ModelOptions,
    QueryOption,
    SeedOption,
    StoreOption,
)
from agmr.app.cli.output import measured, print_json, print_records, progress_display, say


def heads(
    model: ModelOptions,
    method: Annotated[
        str, Option(help="paper, copy (Wu et al.), qr (QRHead), fitted (to ablations), or your own as my_pkg:score.")
    ] = "paper",
    query: QueryOption = "action",
    supervision: Annotated[
        str | None, Option(help="JSONL of prompt, key and action; or chores, searches, policies or needles.")
    ] = None,
    import_: Annotated[Path | None, Option("--import", help="Read a published list in place of scoring.")] = None,
    top: Annotated[int, Option(min=1, help="How many heads to list.")] = 5,
    controls: Annotated[bool, Option("--controls", help="Zero the top k heads, beside k random ones.")] = False,
    k: Annotated[list[int] | None, Option(min=1, help="For the controls. Repeatable; by default 5 and 20.")] = None,
    draws: Annotated[int, Option(min=1, help="Random sets for each k.")] = 3,
    output: Annotated[Path | None, Option("--output", "-o", help="Write the list in a published format.")] = None,
    format_: Annotated[
        Literal["retrieval-head", "qrhead", "qrhead-yaml"] | None,
        Option("--format", help="By default qrhead-yaml for a .yaml file, and otherwise retrieval-head."),
    ] = None,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Find a model's retrieval heads, with their stability over bootstrap resamples. The scores are cached."""
    from agmr.app.setup.models import as_model
    from agmr.app.setup.outputs import check_output
    from agmr.interp.heads.names import format_heads

    if output:
        check_output(output)
    with progress_display() as progress:
        loaded = as_model(model.lazy()) if controls or k else model.lazy()
        if import_:
            found = agmr.import_heads(import_, loaded, store=store)
        else:
            found = agmr.find_heads(
                loaded, method=method, query=query, supervision=supervision, store=store, progress=progress
            )
        if controls or k:
            found = agmr.control_heads(
                found, model=loaded, ks=k or (5, 20), draws=draws, store=store, progress=progress
            )
    if output or format_:
        yaml = output is not None and output.suffix.lower() in (".yaml", ".yml")
        text = found.export(format_ or ("qrhead-yaml" if yaml else "retrieval-head"), output, top)
        if output is None:
            return print(text, end="")
    if as_json:
        return print_json(found.to_dict(top))
    print_records(found.ranking_table(top, top))
    if found.controls:
        say("\nRetrieval accuracy:")
        print_records(found.control_table())
    return say(f"\n{found.title}: --heads {format_heads(found.top(top))}")


def mine(
    model: ModelOptions,
    loop: LoopOptions,
    output: Annotated[Path, Option("--output", "-o", help="The JSONL file to write.")],
    env: EnvOption = "runbook",
    tasks: Annotated[int, Option(min=1, help="How many training tasks to play.")] = 40,
    seed: SeedOption = 0,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Mine supervision for `agmr heads` from tasks that fail without memory and succeed with it, as the paper does."""
    found = measured(
        agmr.mine_supervision, as_json, env=env, output=output, model=model.lazy(), store=store, tasks=tasks, seed=seed,
        settings=loop.settings(),
    )  # fmt: skip
    say(f"Memory decided {found.helped} of {found.tasks} tasks, which gave {found.pairs} pairs.")
    say(f"To score heads on them, with the same model: agmr heads --query last --supervision {quote(str(output))}")
