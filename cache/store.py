"""The store: a folder of files, each whole or absent, which any number of processes may write and read at once."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar, get_args

from agmr.cache import hdf5
from agmr.cache.audits import Audits
from agmr.cache.decisions import Choice, Decisions
from agmr.cache.earlier import Source
from agmr.cache.files import (
    append,
    locked,
    log_paths,
    publish,
    read_dated,
    read_record,
    reading,
    require_format,
    safe_name,
    seal,
    skipping,
)
from agmr.cache.hdf5 import Summary
from agmr.cache.index import Index, Listing
from agmr.cache.jobs import JOB, Job
from agmr.cache.keys import KeyFolder
from agmr.cache.kinds import READERS, Findings
from agmr.cache.memories import Memories
from agmr.cache.privacy import note_store
from agmr.cache.rule_files import RuleFiles
from agmr.cache.runs import Progress, Run
from agmr.interp.errors import InputError, StoreError
from agmr.interp.evidence.ablation import with_ablation
from agmr.interp.evidence.experiments import Explanation
from agmr.interp.findings import merged
from agmr.interp.importers.validation import adapter
from agmr.interp.learning.weights import Weights, encode_weights
from agmr.interp.records import (
    Ablation,
    AblationMethod,
    Analysis,
    Finding,
    HeadScores,
    Influence,
    Reach,
    Verdict,
    digest,
    slug,
)

T = TypeVar("T")


class Store:
    """Opening one writes nothing: the folder appears with its first file."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file, and a store is a folder")
        if (marker := self.path / "format").is_file():  # format 1 has none, and every later one must
            with reading(marker):
                require_format(int(marker.read_text()))
        note_store(self.path)
        self.memories = Memories(self.path / "memories")
        self.audits = Audits(self.path / "audits")
        self.keys = KeyFolder(self.path.absolute() / "keys")  # a worker has its own working directory
        self.files = RuleFiles(self.path / "files")
        self.decisions = Decisions(self.path / "files" / "applied")
        self._index = Index(self.path, self._findings)
        self._trials: dict[Path, tuple[float, Verdict]] = {}

    def __contains__(self, episode_id: str) -> bool:
        return self._episode_path(episode_id).exists()

    def put(self, analysis: Analysis) -> None:
        """Store an episode. One with the same id is the same episode, and stays."""
        publish(self._episode_path(analysis.id), hdf5.encode_episode(analysis))
        if analysis.findings:
            self.put_findings(analysis)

    def put_steps(self, analysis: Analysis) -> bool:
        """Store an episode in the place of one that has fewer of its steps measured. False if that one has others."""
        path = self._episode_path(analysis.id)
        with locked(self.path / "merge.lock"):
            had = hdf5.read_episode(path).utilization.prompt_tokens if path.exists() else 0
            if ((had > 0) & (analysis.utilization.prompt_tokens == 0)).any():
                return False
            return publish(path, hdf5.encode_episode(analysis), replace=True)

    def put_findings(self, analysis: Analysis, withdrawn: Collection[tuple[int, str]] = ()) -> tuple[Finding, ...]:
        """Add its findings to the episode's stored ones, as `merged` says, and return them all.

        `withdrawn` has the step and the rule of each breach that has turned out to be none.
        """
        path, stored = self._findings_path(analysis.id), list[Finding]()
        with locked(self.path / "merge.lock"):
            with suppress(StoreError):  # damaged ones are replaced
                stored = [f for f in self._findings(analysis.id) if f.tested or (f.step, f.rule) not in withdrawn]
            publish(path, seal(Findings(findings := merged(stored, analysis.findings))), replace=True)
        return findings

    def get(self, episode_id: str) -> Analysis:
        """An episode, by its id or the start of it. If later evidence on it is damaged, a note says so."""
        path = self._episode_path(episode_id)
        matches = [path] if path.exists() else list(path.parent.glob(f"{episode_id}*.h5"))
        if len(matches) != 1:
            raise InputError(
                f"{len(matches) or 'no'} episodes in {self.path} have an id that starts with {episode_id!r}; "
                "`agmr store list` shows them all"
            )
        id_, analysis, skipped = matches[0].stem, self._read_episode(matches[0]), list[str]()
        with skipping(skipped.append):
            analysis = replace(analysis, findings=self._findings(id_))
        with skipping(skipped.append):
            analysis = with_ablation(analysis, self.ablation(id_, "mask") or self.ablation(id_, "remove"))
        with skipping(skipped.append):
            paths = (self._influence_path(id_, reach) for reach in get_args(Reach))
            if latest := max(filter(Path.exists, paths), key=os.path.getmtime, default=None):
                analysis = replace(analysis, influence=hdf5.read_influence(latest))
        return replace(analysis, episode=replace(analysis.episode, notes=(*analysis.episode.notes, *skipped)))

    def source(self, episode_id: str) -> Source | None:
        path = self._source_path(episode_id)
        return read_record(Source, path) if path.exists() else None

    def put_ablation(self, episode_id: str, ablation: Ablation) -> None:
        publish(self._ablation_path(episode_id, ablation.method), hdf5.encode_ablation(ablation), replace=True)

    def ablation(self, episode_id: str, method: AblationMethod = "mask") -> Ablation | None:
        path = self._ablation_path(episode_id, method)
        return hdf5.read_ablation(path) if path.exists() else None

    def put_influence(self, episode_id: str, influence: Influence) -> None:
        publish(self._influence_path(episode_id, influence.reach), hdf5.encode_influence(influence), replace=True)

    def influence(self, episode_id: str, reach: Reach = "all") -> Influence | None:
        path = self._influence_path(episode_id, reach)
        return hdf5.read_influence(path) if path.exists() else None

    def put_explanation(self, e: Explanation) -> None:
        name = f"{e.step:06d}-{digest(e.wanted, e.reach)}.json"
        publish(self.path / "explanations" / safe_name(e.episode, "an episode") / name, seal(e), replace=True)

    def explanations(self, episode_id: str) -> list[Explanation]:
        """One for each step, wanted action and reach that was explained."""
        folder = self.path / "explanations" / safe_name(episode_id, "an episode")
        return [read_record(Explanation, path) for path in sorted(folder.glob("*.json"))]

    def put_checkpoint(self, key: str, record: object) -> None:
        """Keep how far some long work has come. `key` must hash all that decides the work."""
        publish(self._checkpoint_path(key), seal(record), replace=True)

    def checkpoint(self, key: str, kind: type[T]) -> T | None:
        """None also for a damaged one, since its work can be done again."""
        with suppress(StoreError):
            return read_record(kind, self._checkpoint_path(key))
        return None

    def remembered(self, key: str, kind: type[T], measure: Callable[[], T]) -> T:
        """The checkpoint with this key, which `measure` makes if there is none."""
        if (found := self.checkpoint(key, kind)) is None:
            self.put_checkpoint(key, found := measure())
        return found

    def put_verdict(self, verdict: Verdict) -> None:
        append(self._verdict_folder(verdict.episode), verdict)

    def verdict_log(self, episode_id: str) -> Iterator[tuple[int, float, Verdict, Choice | None]]:
        """Every try, oldest first, after its number and its time. In an older file, it may come with a choice."""
        for path in log_paths(self._verdict_folder(episode_id)):
            time, data = read_dated(dict, path)
            with reading(path):
                verdict = adapter(Verdict).validate_python(data)
            yield int(path.stem), time, verdict, data.get("choice")

    def judged(self) -> list[str]:
        """The episodes that have a verdict."""
        return [folder.name for folder in self.path.glob("verdicts/*/")]

    def episodes(self) -> tuple[Summary, ...]:
        return self.listing().episodes

    def listing(self) -> Listing:
        return self._index.listing()

    def trials(self) -> list[Verdict]:
        """The verdicts of every run's loop that open, oldest first. `check` names any that do not."""
        for path in set(self.path.glob("runs/*/trials/*.json")) - self._trials.keys():
            with suppress(StoreError):
                self._trials[path] = read_dated(Verdict, path)
        return [verdict for _, verdict in sorted(self._trials.values(), key=lambda dated: dated[0])]

    def run(self, run_id: str) -> Run:
        return Run(self.path / "runs" / safe_name(run_id, "a run"))

    def runs(self) -> list[Run]:
        """Newest first, without the viewer's jobs."""
        return [Run(folder) for folder in self._run_folders() if not folder.name.startswith(JOB)]

    def job(self, job_id: str) -> Job:
        return Job(self.run(job_id).folder)

    def jobs(self) -> list[Job]:
        """Newest first."""
        return [Job(folder) for folder in self._run_folders() if folder.name.startswith(JOB)]

    def stamp(self) -> str:
        """Changes whenever an episode, a finding, a verdict, a trial or a decision is stored. It reads no file."""
        patterns = ("episodes", "findings", "verdicts/*", "runs/*/episodes", "runs/*/trials", "runs/*/scores")
        folders = (folder for pattern in (*patterns, "files/applied") for folder in self.path.glob(pattern))
        return digest(sorted(folder.stat().st_mtime_ns for folder in folders))

    def live_progress(self) -> Progress | None:
        """The latest word from a run that is going on."""
        paths = sorted(self.path.glob("runs/*/progress.json"), key=os.path.getmtime, reverse=True)
        return next((run.progress() for path in paths if (run := Run(path.parent)).is_held()), None)

    def put_heads(self, key: str, scores: HeadScores) -> None:
        publish(self._heads_path(key), hdf5.encode_heads(scores), replace=True)

    def heads(self, key: str) -> HeadScores | None:
        path = self._heads_path(key)
        return hdf5.read_heads(path) if path.exists() else None

    def put_weights(self, weights: Weights) -> Path:
        path = self.path / "weights" / f"{slug(weights.policy, 'policy')}-{weights.network.key}.safetensors"
        publish(path, encode_weights(weights), replace=True)
        return path

    def head_keys(self) -> list[str]:
        """Newest first."""
        return [path.stem for path in sorted(self.path.glob("heads/*.h5"), key=os.path.getmtime, reverse=True)]

    def check(self) -> list[str]:
        """Read every file whole, and return a message for each that is damaged or missing."""
        problems = list[str]()
        readers: list[Callable[[], object]] = [
            partial(read, path) for pattern, read in READERS.items() for path in sorted(self.path.glob(pattern))
        ]
        readers += [partial(self._check_versions, name) for name in self.memories.names()]
        for read in readers:
            with skipping(problems.append):
                read()
        wanted = {id_ for trial in self.trials() for id_ in (trial.episode, trial.rerun)}
        problems += [
            f"{self._episode_path(id_)} is missing: a trial cites it" for id_ in sorted(wanted) if id_ not in self
        ]
        return list(dict.fromkeys(problems))

    def _read_episode(self, path: Path) -> Analysis:
        """The viewer's store keeps what this reads."""
        return hdf5.read_episode(path)

    def _run_folders(self) -> list[Path]:
        return [path.parent for path in sorted(self.path.glob("runs/*/spec.json"), key=os.path.getmtime, reverse=True)]

    def _source_path(self, episode_id: str) -> Path:
        return self.path / "sources" / f"{safe_name(episode_id, 'an episode')}.json"

    def _findings(self, episode_id: str) -> tuple[Finding, ...]:
        path = self._findings_path(episode_id)
        return read_record(Findings, path).findings if path.exists() else ()

    def _check_versions(self, name: str) -> None:
        for entry in self.memories.log(name):
            self.memories.get(name, entry.version)

    def _episode_path(self, episode_id: str) -> Path:
        return self.path / "episodes" / f"{safe_name(episode_id, 'an episode')}.h5"

    def _findings_path(self, episode_id: str) -> Path:
        return self.path / "findings" / f"{safe_name(episode_id, 'an episode')}.json"

    def _ablation_path(self, episode_id: str, method: AblationMethod) -> Path:
        return self.path / "ablations" / f"{safe_name(f'{episode_id}-{method}', 'an ablation')}.h5"

    def _influence_path(self, episode_id: str, reach: Reach) -> Path:
        return self.path / "influence" / f"{safe_name(f'{episode_id}-{reach}', 'an episode')}.h5"

    def _checkpoint_path(self, key: str) -> Path:
        return self.path / "checkpoints" / f"{safe_name(key, 'a checkpoint')}.json"

    def _verdict_folder(self, episode_id: str) -> Path:
        return self.path / "verdicts" / safe_name(episode_id, "an episode")

    def _heads_path(self, key: str) -> Path:
        return self.path / "heads" / f"{safe_name(key, 'a set of heads')}.h5"


def as_store(store: str | os.PathLike[str] | Store) -> Store:
    return store if isinstance(store, Store) else Store(store)
