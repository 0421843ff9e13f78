"""`agmr repair`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

import agmr
from agmr.app.cli.evidence import OwnModel, StepOption, WantedOption
from agmr.app.cli.history import next_step
from agmr.app.cli.options import STORE, BudgetOption, JsonOption, SlimOption, StoreOption
from agmr.app.cli.output import print_json, progress_display, say
from agmr.app.cli.report import print_diff

if TYPE_CHECKING:
    from agmr.interp.records import Memory
    from agmr.interp.repair.search import Repair


def repair(
    episodes: Annotated[list[str], Argument(metavar="EPISODE...", help="Episodes that had the same memory.")],
    step: StepOption = None,
    wanted: WantedOption = None,
    budget: BudgetOption = None,
    max_memory_tokens: SlimOption = None,
    ranker: Annotated[
        Literal["influence", "text", "random"], Option(help="What leads the search. The last two are controls.")
    ] = "text",
    model: OwnModel = None,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Search for edits that fix failed steps, led by influence and checked one by one. Exits 1 if none is accepted.

    --step and --wanted are about the first episode. The same command resumes.
    """
    with progress_display() as progress:
        found = agmr.repair(
            episodes, step=step, wanted=wanted, budget=budget, max_memory_tokens=max_memory_tokens, ranker=ranker,
            model=model, store=store, progress=progress,
        )  # fmt: skip
    accepted = found.verdict is not None and found.verdict.accepted
    if as_json:
        print_json(found.to_dict())
    else:
        _print_repair(found, agmr.open_store(store).get(episodes[0]).episode.memory)
        if found.verdict:
            if not accepted:
                say("Slimming broke more steps than it fixed, so it is not accepted.")
            if found.verdict.proxy:
                say(f"{found.verdict.proxy} `agmr verify --endpoint` tests an edit on your own model.")
            next_step(found.verdict, store)
    raise typer.Exit(0 if accepted else 1)


def _print_repair(found: "Repair", memory: "Memory") -> None:
    from agmr.interp.context.edits import changed_lines, describe_edits

    for number, kept in enumerate(found.kept, 1):
        verdict = kept.verdict
        effect = f"fixes {len(verdict.fixed)}, breaks {len(verdict.broken)}, {verdict.token_change:+d} tokens"
        say(f"{number}. {kept.kind}: {effect}", "bold")
        print_diff(changed_lines(memory, memory := agmr.apply_edits(memory, verdict.edits)))
        evidence = ", ".join(f"{id_} {worth:+.3f}" for id_, worth in kept.worth.items())
        for name, text in (
            (f"Worth, by {kept.ranker}", evidence),
            ("Regressions", ", ".join(verdict.broken)),
            ("Check", verdict.explanation),
        ):
            if text:
                say(f"{name}: {text}")
        say()
    for verdict in (tried.verdict for tried in found.rejected):
        if verdict.explanation:  # it fixed a step, and then failed the replay
            say(f"Not kept, {describe_edits(verdict.edits)}: {verdict.explanation}\n")
    if found.right_before == found.cases and not found.kept:
        say("This model already takes every wanted action with the memory as it is, so it cannot judge an edit.")
    say(
        f"Kept {len(found.kept)} of {found.tried} edits tried. Right: {found.right_before} to {found.right_after} of "
        f"{found.cases} steps. Memory: {found.tokens_before} to {found.tokens_after} tokens. "
        f"Spent {found.spent:,} of {found.budget:,} tokens."
    )
