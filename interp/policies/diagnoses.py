"""How a memory system fails. `similar-but-useless` needs an ablation, and is found in `ablation.py`."""

from collections.abc import Sequence
from dataclasses import replace

from agmr.interp.agent.retrieval import bm25_scores
from agmr.interp.context.trajectory import transfer
from agmr.interp.evidence.usage import peak_attention
from agmr.interp.policies.entries import Entry, words
from agmr.interp.policies.library import Library
from agmr.interp.records import REMINDER, Analysis, Episode, Finding, Reflection

_FALL = 0.5  # attention has fallen once it is under this share of what it was
_EARLY_STEPS, _LONG = 3, 6


def diagnose_system(analysis: Analysis, reflection: Reflection, library: Library) -> Analysis:
    """The analysis with what explains its failure at the reflection's step. `library` is as the episode found it."""
    step, wanted = reflection.step, reflection.wanted
    if analysis.episode.success or step is None:
        return replace(analysis, findings=())
    episode, arrival = analysis.episode, analysis.utilization.arrival
    shown = [s.id for s, arrived in zip(episode.memory.segments, arrival, strict=True) if arrived <= step]
    knowing = [entry for entry in library.entries if wanted and _supplies(entry, episode, wanted)]
    tracked = [id_ for id_ in shown if id_ not in library.by_id]  # what the environment itself had said
    if needed := [entry for entry in knowing if entry.id in shown]:
        found = [_dilution(analysis, needed[-1], step), _decay(analysis, needed[-1].id, step)]
    else:
        unread = _drift(library, shown, knowing, step) or _blindness(knowing, step)
        faded = _decay(analysis, _constraint(episode, shown, step), step)
        absent = Finding("absent", step, (), f'At step {step}, nothing in the library called for "{wanted}".')
        found = [unread or faded or (absent if wanted and not _constraint(episode, tracked, step) else None)]
    findings = tuple(replace(finding, wanted=wanted) for finding in found if finding)
    unexplained = Finding("inconclusive", step, (), f"At step {step}, the agent went wrong for no known cause.", wanted)
    return replace(analysis, findings=findings or (unexplained,))


def _supplies(entry: Entry, episode: Episode, wanted: str) -> bool:
    """Whether it has that action, restated for this task, or in prose all its words but for numbers."""
    if entry.actions:
        return wanted in (transfer(action, entry.about, episode.task.description) for action in entry.actions)
    return {word for word in words(wanted) if not word.isdigit()} <= set(words(entry.text))


def _constraint(episode: Episode, shown: Sequence[str], step: int) -> str:
    """The segment nearest in words to what the agent had just been told."""
    segments = [s for s in episode.memory.segments if s.id in shown and not s.source.startswith(REMINDER)]
    scores = bm25_scores(episode.steps[step - 1].observation if step else "", [segment.text for segment in segments])
    return segments[int(scores.argmax())].id if scores.any() else ""


def _decay(analysis: Analysis, id_: str, step: int) -> Finding | None:
    if not id_:
        return None
    row, u = analysis.episode.memory.row(id_), analysis.utilization
    # Plain attention, since C's factor n_t grows with the episode and would hide a fall.
    mass = u.attention[:, row, u.arrival[row] : step + 1].mean(axis=0)
    if len(mass) <= _LONG or mass[-1] >= _FALL * (early := mass[:_EARLY_STEPS].max()):
        return None
    said = f"At step {step}, {id_} was needed and got {mass[-1]:.1%} of the attention; {early:.1%} when it was new."
    return Finding("decay", step, (id_,), said)


def _dilution(analysis: Analysis, entry: Entry, step: int) -> Finding | None:
    peak, tokens = peak_attention(analysis)[entry.id], analysis.utilization.memory_tokens
    if entry.best is None or tokens <= entry.best[1] or peak >= _FALL * entry.best[0]:
        return None
    said = (
        f"{entry.id} was needed at step {step}, and got at most {peak:.1%} of the attention among {tokens} tokens of "
        f"memory. In its last success it got {entry.best[0]:.1%}, among {entry.best[1]}."
    )
    return Finding("dilution", step, (entry.id,), said)


def _drift(library: Library, shown: Sequence[str], knowing: Sequence[Entry], step: int) -> Finding | None:
    for summary in (library.by_id[id_] for id_ in shown if id_ in library.by_id):
        if lost := [entry.id for entry in knowing if entry.id in summary.sources]:
            said = f"At step {step}, the summary {summary.id} lacked what its source {', '.join(lost)} had."
            return Finding("summary-drift", step, (summary.id,), said)
    return None


def _blindness(knowing: Sequence[Entry], step: int) -> Finding | None:
    said = f"At step {step}, the library had what was needed in {', '.join(e.id for e in knowing)}, which was not read."
    return Finding("blindness", step, (), said) if knowing else None
