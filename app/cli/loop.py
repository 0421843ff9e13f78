"""`agmr run`, `refine` and `eval`."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Context, Option

import agmr
from agmr.app.cli.options import (
    STORE,
    BankOption,
    BudgetOption,
    EnvOption,
    JsonOption,
    LoopOptions,
    ModelOptions,
    PolicyOption,
    SeedOption,
    SlimOption,
    StoreOption,
    named_values,
)
from agmr.app.cli.output import print_json, print_records, print_table, progress_display, say, viewer_hint
from agmr.interp.errors import InputError

if TYPE_CHECKING:
    from agmr.app.jobs.dry_run import DryRun
    from agmr.app.jobs.evaluate import Evaluation
    from agmr.app.jobs.refine import Refinement

_METHODS_HELP = (
    "Among none, traj, guided, guided-text, guided-random, gepa, awm, dc, reflexion, agmr, agmr-strict, "
    "agmr-confirmed, agmr-paper, agmr-rules, text-only, shuffled and retry; your own refiner, as my_pkg:Mine; "
    "or policies joined by +, such as hybrid+evict-utilization or remind-attention. Gains are over the first."
)


def _read_config(context: Context, path: Path | None) -> Path | None:
    """The file's values become the options' defaults, so a flag wins over it."""
    if path is not None:
        from agmr.app.setup.config import config_values

        context.default_map = config_values(path)
    return path


def run(
    model: ModelOptions,
    loop: LoopOptions,
    env: EnvOption = "runbook",
    tasks: Annotated[int, Option(min=1, help="How many tasks to play.")] = 10,
    seed: SeedOption = 0,
    split: Annotated[Literal["train", "dev", "test"], Option(help="Where the tasks come from.")] = "train",
    bank: BankOption = None,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Play tasks with the memory as it stands, and measure C. Nothing is edited."""
    with progress_display() as progress:
        results = agmr.run(
            env, model=model.lazy(), store=store, tasks=tasks, seed=seed, split=split, bank=bank,
            settings=loop.settings(), progress=progress,
        )  # fmt: skip
    if as_json:
        return print_json({"episodes": [result.to_dict() for result in results]})
    print_table(
        ("episode", "task", "reward", "steps", "finding"),
        (
            (r.id, r.episode.task.id, f"{r.episode.reward:.0%}", len(r.steps), ", ".join(f.pattern for f in r.findings))
            for r in results
        ),
    )
    viewer_hint(store)


def refine(
    model: ModelOptions,
    loop: LoopOptions,
    env: EnvOption = "runbook",
    tasks: Annotated[int, Option(min=1, help="How many training tasks to refine on.")] = 20,
    seed: SeedOption = 0,
    bank: BankOption = None,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Run the AGMR loop: diagnose, edit, re-run, then commit or roll back. The same command resumes."""
    with progress_display() as progress:
        refinement = agmr.refine(
            env, model=model.lazy(), store=store, tasks=tasks, seed=seed, bank=bank, settings=loop.settings(),
            progress=progress,
        )  # fmt: skip
    print_refinement(refinement, as_json)
    viewer_hint(store)


def evaluate(
    context: Context,
    model: ModelOptions,
    loop: LoopOptions,
    config: Annotated[
        Path | None,
        Option(
            callback=_read_config,
            is_eager=True,
            help="Options as YAML, or a name like qwen2.5-7b-alfworld.",
        ),
    ] = None,
    env: EnvOption = "runbook",
    methods: Annotated[str, Option(help=_METHODS_HELP)] = "traj,agmr",
    tasks: Annotated[int, Option(min=1, help="How many held-out tasks to score.")] = 40,
    train_tasks: Annotated[int, Option(min=1, help="How many training tasks build each memory.")] = 20,
    seed: SeedOption = 0,
    split: Annotated[Literal["dev", "test"], Option(help="The held-out split. Tune on dev.")] = "test",
    budget: BudgetOption = None,
    max_memory_tokens: SlimOption = None,
    policy_option: PolicyOption = None,
    library: Annotated[
        list[Path] | None, Option(help="An AGENTS.md, a MEMORY.md or their folder, for the policies. Repeatable.")
    ] = None,
    measure_all: Annotated[
        bool, Option("--measure-all", help="Measure C also where no method reads it, as in the baselines' episodes.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only check what the run needs, and estimate its episodes and tokens.")
    ] = False,
    output: Annotated[
        list[Path] | None,
        Option("--output", "-o", help=".csv rows, a .pdf, .png, .svg or .html plot, or .json. Repeatable."),
    ] = None,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Refine on training tasks, freeze the memory, and score held-out tasks. The same command resumes."""
    from agmr.app.jobs import evaluate as jobs
    from agmr.app.setup.outputs import check_output

    settings = loop.settings()
    configured: Mapping[str, Any] = context.default_map or {}
    settings = replace(
        settings,
        env_options=configured.get("env_options", {}) | dict(settings.env_options),
        policy_options=configured.get("policy_options", {}) | named_values("--policy-option", policy_option),
        budget=budget,
        measure_all=measure_all,
        max_memory_tokens=max_memory_tokens,
        library=tuple(map(str, library or ())),
    )
    spec = model.lazy()
    spec = replace(spec, template_args=configured.get("template_args", {}) | dict(spec.template_args))
    for path in output or ():
        jobs.output_suffix(path)
        check_output(path, [value for value in settings.env_options.values() if isinstance(value, str)])
    how: dict[str, Any] = {"model": spec, "tasks": tasks, "train_tasks": train_tasks, "seed": seed, "split": split}
    if dry_run:
        with progress_display() as progress:
            found = jobs.evaluate(env, methods, **how, settings=settings, progress=progress, dry_run=True)
        return print_dry_run(found, as_json)
    with progress_display() as progress:
        evaluation = jobs.evaluate(
            env, methods, **how, store=store, settings=settings, progress=progress, dry_run=False
        )
    for path in output or ():
        evaluation.write(path)
    if as_json:
        return print_json(asdict(evaluation))
    print_evaluation(evaluation)
    viewer_hint(store)


def print_dry_run(found: "DryRun", as_json: bool) -> None:
    def spread(least: int, most: int) -> str:
        return f"{least:,}" if least == most else f"{least:,} to {most:,}"

    if as_json:
        print_json(asdict(found))
    else:
        print_table(("check", "", ""), ((part, ready.status, ready.detail) for part, ready in found.checks.items()))
    if found.methods and not as_json:
        spans = {name: (work.episodes, work.tokens, work.written) for name, work in found.methods.items()}
        rows = [
            (name, *(spread(*span) for span in spans[name]), "not known" if work.requests is None else work.requests)
            for name, work in found.methods.items()
        ]
        totals = (spread(*map(sum, zip(*column, strict=True))) for column in zip(*spans.values(), strict=True))
        say("\nEstimates for a new store. Methods share equal episodes, so a run may need less.\n")
        columns = ("method", "episodes", "the agent's tokens", "of which it writes", "most requests to --endpoint")
        print_table(columns, [*rows, ("all", *totals, "")])
    if found.failed:
        raise InputError(f"the run is not ready. These checks failed: {', '.join(found.failed)}")


def print_refinement(refinement: "Refinement", as_json: bool) -> None:
    if as_json:
        return print_json(refinement.to_dict())
    trials = {trial.id: trial for trial in refinement.trials}
    rows = []
    for task in refinement.tasks:
        verdicts = [
            f"{'+'.join(edit.kind for edit in trial.edits)}: {'committed' if trial.committed else 'rolled back'}"
            for trial in map(trials.__getitem__, task.trials)
        ]
        outcome = "; ".join(verdicts) or (f"stored as {task.stored}" if task.stored else "")
        rows.append((task.episode, task.task, f"{task.reward:.0%}", ", ".join(task.patterns), outcome))
    print_table(("episode", "task", "reward", "finding", "edits"), rows)
    say(f"\n{refinement.commits} committed and {refinement.rollbacks} rolled back, in the bank {refinement.bank}.")


def print_evaluation(evaluation: "Evaluation") -> None:
    from agmr.app.results.scores import score_table

    scores = evaluation.methods
    first = next(iter(scores))
    say(f"{evaluation.env}, {evaluation.model}, {evaluation.split} split; 95% bootstrap intervals\n")
    print_records(score_table(scores))
    for learning in (policy for learned in evaluation.learned.values() for policy in learned):
        curve = " ".join(f"{100 * (point.score - point.cost):.0f}" for point in learning.curve)
        say(f"\n{learning.policy}, by round of training: {curve}\nIts weights: {learning.weights}")
    say(f"\n{evaluation.caveat}\n" if evaluation.caveat else "")
    print_table(
        ("family: reward (memory tokens)", *scores),
        (
            (
                f"{family} ({evaluation.notes[family]})" if family in evaluation.notes else family or "all",
                *(f"{s.families[family].reward:.0f} ({s.families[family].memory_tokens:.0f})" for s in scores.values()),
            )
            for family in scores[first].families
        ),
    )
