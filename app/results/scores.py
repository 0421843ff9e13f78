"""Methods' held-out episodes, summed up with intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from agmr.app.results.statistics import mean_interval
from agmr.cache.runs import Scored


@dataclass(frozen=True)
class FamilyScore:
    n: int
    reward: float
    memory_tokens: float


@dataclass(frozen=True)
class Score:
    """Means over the held-out tasks. `gain` is over the first method, with a paired interval. Intervals are 95%,
    and resample memories. A method that follows `agmr` also has its gain over that.
    """

    n: int
    reward: float
    interval: tuple[float, float]
    gain: float
    gain_interval: tuple[float, float]
    success: float
    steps: float
    memory_tokens: float
    reruns: int
    reminders: float
    families: dict[str, FamilyScore]
    written_by: str
    gain_over_agmr: float | None = None
    gain_over_agmr_interval: tuple[float, float] | None = None


def score_methods(methods: Sequence[Scored]) -> dict[str, Score]:
    scores, ours = {}, None
    for scored in methods:
        scores[scored.method] = _score(scored, methods[0])
        if ours:
            over = _score(scored, ours)
            scores[scored.method] = replace(
                scores[scored.method], gain_over_agmr=over.gain, gain_over_agmr_interval=over.gain_interval
            )
        ours = scored if scored.method == "agmr" else ours
    return scores


def score_table(scores: Mapping[str, Score]) -> list[dict[str, object]]:
    """One row for each method, ready to print."""

    def spread(value: float | None, interval: tuple[float, float] | None) -> str:
        return f"{value:.1f} [{interval[0]:.1f}, {interval[1]:.1f}]" if interval else ""

    first, reminded = next(iter(scores)), any(score.reminders for score in scores.values())
    rivalled = first != "agmr" and any(score.gain_over_agmr_interval for score in scores.values())
    return [
        {
            "method": name,
            "n": s.n,
            "reward": spread(s.reward, s.interval),
            f"gain over {first}": "" if name == first else spread(s.gain, s.gain_interval),
            **({"gain over agmr": spread(s.gain_over_agmr, s.gain_over_agmr_interval)} if rivalled else {}),
            "success": f"{s.success:.1f}",
            "steps": f"{s.steps:.1f}",
            "memory tokens": f"{s.memory_tokens:.1f}",
            "re-runs": s.reruns,
        }
        | ({"reminders": f"{s.reminders:.1f}"} if reminded else {})
        | ({"written by": s.written_by} if any(score.written_by for score in scores.values()) else {})
        for name, s in scores.items()
    ]


def _score(scored: Scored, baseline: Scored) -> Score:
    rows, base = scored.rows, {row.task: row.reward for row in baseline.rows}
    rewards = [row.reward for row in rows]
    gains = [row.reward - base[row.task] for row in rows if row.task in base]
    groups = {row.task: row.memory or row.family for row in rows}  # older rows name no memory
    families = {row.family: [other for other in rows if other.family == row.family] for row in rows}
    return Score(
        n=len(rows),
        reward=fmean(rewards),
        interval=mean_interval(rewards, list(groups.values())),
        gain=fmean(gains),
        gain_interval=mean_interval(gains, [groups[row.task] for row in rows if row.task in base]),
        success=100 * fmean(reward >= 100 for reward in rewards),
        steps=fmean(row.steps for row in rows),
        memory_tokens=fmean(row.memory_tokens for row in rows),
        reruns=scored.reruns,
        reminders=fmean(row.reminders for row in rows),
        families={
            name: FamilyScore(
                len(family_rows), fmean(r.reward for r in family_rows), fmean(r.memory_tokens for r in family_rows)
            )
            for name, family_rows in families.items()
        },
        written_by=rows[0].written_by,
    )
