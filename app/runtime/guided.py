"""The methods of `eval` that search for edits on a memory's training cases: `guided`, its controls, and `gepa`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from agmr.app.runtime.journals import stored_journal
from agmr.app.runtime.runner import Runner
from agmr.app.setup.endpoints import make_endpoint
from agmr.app.setup.fingerprint import part_key
from agmr.app.setup.settings import Settings
from agmr.cache.bank import DraftBank, StoredBank
from agmr.cache.runs import Played, Run
from agmr.cache.store import Store
from agmr.interp.agent.cases import episode_cases, labelled_case, placed
from agmr.interp.context.edits import describe_edits
from agmr.interp.context.trajectory import furthest_progress
from agmr.interp.envs.dataset import Dataset
from agmr.interp.evidence.interventions import steerable
from agmr.interp.importers.files import read_text
from agmr.interp.importers.labelled import read_labelled
from agmr.interp.protocols import Embedder, Environment, Model
from agmr.interp.records import Analysis, Case, Memory, Split, Task
from agmr.interp.repair.rankers import make_ranker
from agmr.interp.repair.reflective import Gepa
from agmr.interp.repair.search import Repair, Search

SEARCHES = {"guided": "influence", "guided-text": "text", "guided-random": "random", "gepa": ""}


@dataclass(frozen=True)
class Searcher:
    """One method's search, on cases from one environment."""

    method: str
    model: Model
    embedder: Embedder
    env: Environment
    settings: Settings
    store: Store | None
    report: Callable[[int, int, str], None]

    def search(self, cases: Sequence[Case]) -> Repair:
        model, s = steerable(self.model), self.settings
        journal = stored_journal(self.store, model.info, cases, self._parts())
        ranker = make_ranker(SEARCHES[self.method], model, self.embedder)
        search = Search(
            model, self.embedder, ranker, budget=s.budget, max_memory_tokens=s.max_memory_tokens,
            place=partial(placed, self.env), journal=journal, report=self.report,
        )  # fmt: skip
        return search.repair(cases)

    def edited(self, cases: Sequence[Case]) -> tuple[Memory, str]:
        """The memory after the search, and what was done to it."""
        if self.method != "gepa":
            repair = self.search(cases)
            return repair.memory, "; ".join(
                f"{kept.kind} ({describe_edits(kept.verdict.edits)})" for kept in repair.kept
            )
        s = self.settings
        journal = stored_journal(self.store, self.model.info, cases, self._parts())
        reflect = make_endpoint(s, self.store).complete if s.endpoint else None
        self.report(0, 0, f"Running gepa, with {s.language_model if reflect else self.model.info.name} reflecting")
        gepa = Gepa(steerable(self.model), partial(placed, self.env), journal, s.budget, reflect)
        return gepa.repair(cases), f"reflection by {s.language_model if reflect else self.model.info.name}"

    def _parts(self) -> list[object]:
        return [part_key(self.settings.embedder, self.embedder), self.settings.language_model]


def table_cases(env: Dataset, table: Path, split: Split) -> list[Case]:
    """A split's rows with their answers, from the file. The environment tells only those of training tasks."""
    rows, (memory,) = read_labelled(read_text(table), str(table)), env.seed_memories()
    return [
        labelled_case(env, memory, Task(f"row-{n}", row.input), row.answer)
        for n, row in enumerate(rows, 1)
        if row.split == split
    ]


def search_bank(
    runner: Runner, run: Run, method: str, seeds: StoredBank, bank: StoredBank, tasks: Sequence[Task]
) -> int:
    """Repair each seed memory on the training tasks that retrieve it. Returns the re-runs that this took."""
    bank.copy(seeds, lambda seed: seed)
    report = partial(runner.report, run)
    searcher = Searcher(
        method, runner.agent.model, runner.retriever.embedder, runner.env, runner.settings, runner.store, report
    )
    nearest, reruns = runner.nearest(tasks, seeds.memories()), 0
    for seed in seeds.memories():
        seed_tasks = [task for task in tasks if nearest[task] == seed]
        # Every run starts from the seed again: the journal and the stored episodes make that free.
        memory = runner.store.memories.get(bank.prefix + seed.name.removeprefix(seeds.prefix), "1")
        draft = DraftBank(bank.prefix, [memory], {memory.name: 1})
        if seed_tasks and (answer := runner.abilities.answer):
            edited, said = searcher.edited(
                [labelled_case(runner.env, memory, task, answer(task)) for task in seed_tasks]
            )
            if edited.version != memory.version:
                draft.update(edited, f"{method}: {said}")
        elif seed_tasks:
            reruns += _play_and_search(runner, run, searcher, draft, seed_tasks)
        bank.apply(draft.changes)
    return reruns


def _play_and_search(runner: Runner, run: Run, searcher: Searcher, draft: DraftBank, tasks: Sequence[Task]) -> int:
    """Without labels, the reflector names what was wanted. A result stays only if the tasks then go no worse."""

    def play(memory: Memory) -> list[Analysis]:
        return runner.play_all(run, Played("train"), dict.fromkeys(tasks, memory), f"Training {searcher.method}")

    def worth(played: Sequence[Analysis]) -> tuple[float, float]:
        return sum(a.episode.reward or 0 for a in played), sum(furthest_progress(a.episode) for a in played)

    played, reruns = play(memory := draft.memories()[0]), 0
    for _ in range(runner.settings.retries):
        cases = [case for a in played for case in episode_cases(a.episode, runner.reflector.reflect(a.episode))]
        edited, said = searcher.edited(cases) if cases else (memory, "")
        if edited.version == memory.version:
            break
        again, reruns = play(edited), reruns + len(tasks)
        if worth(again) < worth(played):
            break
        draft.update(edited, f"{searcher.method}: {said}")
        played, memory = again, edited
        if all(a.episode.success for a in played):
            break
    return reruns
