"""`agmr ablate`, `verify` and `export`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

import agmr
from agmr.app.cli.history import next_step
from agmr.app.cli.options import STORE, JsonOption, JudgeOptions, OwnEnvOption, SamplesOption, StoreOption
from agmr.app.cli.output import print_file, print_json, print_table, progress_display, say, shorten
from agmr.app.cli.report import print_ablation, print_findings, print_verdict
from agmr.interp.errors import InputError

if TYPE_CHECKING:
    from agmr.interp.records import Edit

EpisodeArgument = Annotated[str, Argument(help="An id from `agmr store list`, or the start of one.")]
OwnModel = Annotated[str | None, Option(help="By default, the model that measured the episode.")]
StepOption = Annotated[int | None, Option(help="The step that went wrong. By default, the finding's.")]
WantedOption = Annotated[str | None, Option(help='The right action there: text, or tool_name({"argument": 1}).')]


def ablate(
    episode: EpisodeArgument,
    method: Annotated[
        Literal["mask", "remove"], Option(help="Hide a segment from attention, or cut its text.")
    ] = "mask",
    segment: Annotated[list[str] | None, Option(help="Only this segment. Repeatable.")] = None,
    wanted: WantedOption = None,
    step: StepOption = None,
    model: OwnModel = None,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Check causally: how much less likely is each action without each segment? It costs a pass a segment."""
    from agmr.app.jobs import ablate as jobs
    from agmr.app.results.episode import open_store, plain_matrix

    if step is not None and wanted is None:
        raise InputError("--step chooses the step of a contrast, so it needs --wanted")
    how: dict[str, Any] = {"model": model, "method": method, "segments": segment, "store": store}
    if wanted is None:
        with progress_display() as progress:
            result = jobs.ablate(episode, progress=progress, **how)
        if as_json:
            return print_json({"episodes": [result.to_dict()]})
        print_ablation(result)
        return print_findings(result)
    with progress_display() as progress:
        found = jobs.contrast(episode, wanted, step=step, progress=progress, **how)
    pulls = dict(zip(open_store(store).get(episode).segments, plain_matrix(found.pulls[None])[0], strict=True))
    if as_json:
        return print_json(asdict(found) | {"pulls": {s.id: pull for s, pull in pulls.items()}})
    say(f"At step {found.step}, the margin, log p(wanted) - log p(taken), is {found.margin:+.2f}.")
    say("A positive pull favours the action taken, and a negative one the action wanted.\n")
    return print_table(
        ("segment", "pull", "text"),
        ((s.id, f"{pull:+.2f}", shorten(s.text, 80)) for s, pull in pulls.items() if pull is not None),
    )


def verify(
    episode: EpisodeArgument,
    judges: JudgeOptions,
    set_: Annotated[list[str] | None, Option("--set", metavar="ID=TEXT", help="Rewrite a segment. Repeatable.")] = None,
    add: Annotated[
        list[str] | None, Option(metavar="ID=TEXT", help="Add a segment before ID, or with no ID last.")
    ] = None,
    prune: Annotated[list[str] | None, Option(metavar="ID", help="Remove a segment. Repeatable.")] = None,
    wanted: WantedOption = None,
    step: StepOption = None,
    also: Annotated[list[str] | None, Option(help="Another episode to check for regressions. Repeatable.")] = None,
    min_gain: Annotated[float, Option(help="The nats that the wanted action must gain.")] = 0.5,
    evaluator: Annotated[
        str | None, Option(help="Your function from a memory's text to a score, as my_pkg:score.")
    ] = None,
    command: Annotated[str | None, Option(help="Your program that scores the memory file at {}.")] = None,
    gate: Annotated[str | None, Option(help="replay, or your own judge of edits, as my_pkg:MyGate.")] = None,
    timeout: Annotated[float, Option(help="Seconds that the program may take.")] = 3600,
    check: Annotated[bool, Option(help="Without a check, the edit is recorded as unverified.")] = True,
    accept: Annotated[bool, Option("--accept", help="Keep the edit whatever the evidence says.")] = False,
    samples: SamplesOption = 10,
    segment: Annotated[
        str | None,
        Option(help="The rule that samples must keep; else the broken one.", rich_help_panel="Judges"),
    ] = None,
    fine_steps: Annotated[
        int, Option(min=0, help="Steps of each log to sample for regressions.", rich_help_panel="Judges")
    ] = 3,
    env: OwnEnvOption = None,
    current: Annotated[bool, Option("--current", help="Edit the stored memory's current version.")] = False,
    commit: Annotated[bool, Option("--commit", help="If it passes, keep it as a stored version too.")] = False,
    model: OwnModel = None,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Judge an edit, by default the suggested one: by a re-run, a replay, your evaluator or your endpoint.

    A check that cannot tell says "unproven". Exits 1 unless the edit is accepted.
    """
    from agmr.app.jobs import verify as jobs
    from agmr.app.jobs.user_score import Command
    from agmr.app.results.episode import open_store
    from agmr.interp.records import Edit

    if evaluator and command:
        raise InputError("give --evaluator or --command, not both")
    edits = [*(_edit("add", o) for o in add or ()), *(_edit("correct", o) for o in set_ or ())]
    edits += [Edit("prune", id_) for id_ in prune or ()]
    with progress_display() as progress:
        verdict = jobs.verify(
            episode, edits, wanted=wanted, step=step, others=also or (), min_gain=min_gain, check=check, accept=accept,
            evaluator=Command(command, timeout) if command else evaluator, env=env, current=current, model=model,
            store=store, progress=progress, samples=samples, segment=segment, fine_steps=fine_steps,
            gate=gate, **judges.arguments(),
        )  # fmt: skip
    if commit and verdict.accepted:
        verdict = agmr.commit(verdict, store=store)
    if as_json:
        print_json(verdict.to_dict())
    else:
        print_verdict(open_store(store).get(verdict.episode).episode.memory, verdict)
        next_step(verdict, store)
    raise typer.Exit(0 if verdict.accepted else 1)


def export(
    episode: EpisodeArgument,
    format_: Annotated[
        str | None, Option("--format", help="json, csv, pdf, png, svg, html, brief or patch. By default, the suffix.")
    ] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="By default, standard output.")] = None,
    scale: Annotated[Literal["raw", "per-token", "share"], Option(help="For figures and HTML.")] = "raw",
    layer: Annotated[
        list[str] | None, Option(help="What a figure shows: attention, influence or ablation. Repeatable.")
    ] = None,
    heads: Annotated[str | None, Option(help="One or some of the measured heads, such as 20-8.")] = None,
    segment: Annotated[str | None, Option(help="Show this rule's tokens, as a figure or csv.")] = None,
    step: Annotated[int | None, Option(help="The step for --segment. A figure's default is its peak.")] = None,
    file: Annotated[
        Path | None, Option(help="The file that a patch is for. By default the one given to --memory, else the prompt.")
    ] = None,
    store: StoreOption = STORE,
) -> None:
    """Write an episode's evidence, or the kept edits as a patch. Your memory file is never changed."""
    content = agmr.export(
        episode,
        format_,
        output,
        scale=scale,
        layers=layer or (),
        heads=heads,
        segment=segment,
        step=step,
        file=file,
        store=store,
    )
    if output is None:
        print_file(content, exact=str(format_).lower() in ("patch", "diff", "pdf", "png"))


def _edit(kind: Literal["add", "correct"], option: str) -> "Edit":
    from agmr.interp.records import Edit

    segment, equals, text = option.partition("=")
    if not equals:
        raise InputError(f"cannot read the edit {option[:40]!r}: write ID=TEXT, such as s3='The new rule.'")
    return Edit(kind, segment.strip(), text)
