"""The kinds of file that a store holds, and how each is read whole."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from agmr.cache import hdf5
from agmr.cache.audits import Breaches
from agmr.cache.decisions import Application, Keeping
from agmr.cache.earlier import Source
from agmr.cache.files import read_dated, read_record, reading
from agmr.cache.jobs import Ending, Worker
from agmr.cache.keys import read_keys
from agmr.cache.memories import LogEntry
from agmr.cache.rule_files import Copies
from agmr.cache.runs import Draft, Finished, Played, Progress, Scored, Spec
from agmr.interp.audit.report import Audit, Breach
from agmr.interp.evidence.experiments import Explanation
from agmr.interp.learning.weights import Weights, decode_weights
from agmr.interp.records import Finding, Memory, Verdict


@dataclass(frozen=True)
class Findings:
    findings: tuple[Finding, ...]


def _read_weights(path: Path) -> Weights:
    with reading(path):
        return decode_weights(path.read_bytes(), path.name)


READERS: dict[str, Callable[[Path], object]] = {
    "episodes/*.h5": hdf5.read_episode,
    "findings/*.json": partial(read_record, Findings),
    "ablations/*.h5": hdf5.read_ablation,
    "influence/*.h5": hdf5.read_influence,
    "explanations/*/*.json": partial(read_record, Explanation),
    "checkpoints/*.json": partial(read_record, object),
    "verdicts/*/*.json": partial(read_record, Verdict),
    "audits/reports/*.json": partial(read_record, Audit),
    "audits/breaches/*.json": partial(read_record, Breaches),
    "audits/dismissed/*.json": partial(read_record, Breach),
    "heads/*.h5": hdf5.read_heads,
    "weights/*.safetensors": _read_weights,
    "keys/*/*.safetensors": read_keys,
    "memories/*/versions/*.json": partial(read_record, Memory),
    "memories/*/log/*.json": partial(read_record, LogEntry),
    "runs/*/spec.json": partial(read_record, Spec),
    "runs/*/progress.json": partial(read_record, Progress),
    "runs/*/drafts/*.json": partial(read_record, Draft),
    "runs/*/tasks/*.json": partial(read_record, Finished),
    "runs/*/trials/*.json": partial(read_record, Verdict),
    "runs/*/episodes/*.json": partial(read_record, Played),
    "runs/*/scores/*.json": partial(read_record, Scored),
    "runs/*/worker.json": partial(read_record, Worker),
    "runs/*/ending.json": partial(read_record, Ending),
    "sources/*.json": partial(read_record, Source),
    "files/copies/*.json": partial(read_record, Copies),
    "files/applied/*.json": partial(read_dated, Keeping | Application),
}
