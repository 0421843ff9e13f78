"""The older files of format 1, as today's records. The files themselves are never rewritten."""

import re
from dataclasses import dataclass
from typing import Any

from agmr.interp.records import REPLAY

_SOURCE_NOTE = re.compile(r"(?:these are the actions of )?episode ([0-9a-f]{16})\b")


@dataclass(frozen=True)
class Source:
    """`sources/<id>.json`: a copy of a log's first memory file. `content` has one character for each byte."""

    name: str
    content: str


def upgraded(data: Any) -> Any:
    """A file's JSON data, in the form that is written today."""
    match data:
        case {"reward_before": _, "committed": _}:
            return _trial_as_verdict(data)
        case {"trial": trial, "parent": _}:  # an entry of a memory's log, or one that a draft will make
            verdict = _trial_as_verdict(trial) if trial else data.get("verdict")
            return data | {"verdict": verdict, "undoes": bool(verdict) and verdict.get("decision") == "discarded"}
        case {"finished": _, "changes": changes, "trials": trials}:
            return data | {"changes": list(map(upgraded, changes)), "trials": list(map(upgraded, trials))}
        case {"episode": {"origin": origin, "notes": notes} as episode} if origin == REPLAY:
            sources = (match[1] for match in map(_SOURCE_NOTE.match, notes) if match)
            return data | {"episode": {"made_from": next(sources, ""), **episode}}
        case {"evidence": _, "decision": _}:
            return data | {"choice": _choice(data)}
        case {"findings": findings}:  # an episode's, or an explanation's
            return data | {"findings": [{"evidence": _evidence(finding), **finding} for finding in findings]}
    return data


def _evidence(finding: dict[str, Any]) -> str:
    """A finding only said whether it was `tested`. One from a resampling named the endpoint's model."""
    if not finding.get("tested"):
        return "attention"
    return "resampled" if re.match(r"At step \d+ on ", finding["explanation"]) else "experiment"


def _choice(verdict: dict[str, Any]) -> str | None:
    """A decision was a copy of its verdict, in the verdicts' log. At first it had no `kept`, and said so in words."""
    if verdict["decision"] != "open":
        return "committed" if verdict["decision"] == "committed" else "undone"
    on_request = verdict["accepted"] and "Accepted on request." in verdict["explanation"]
    return "kept" if verdict.get("kept") or on_request else None


def _trial_as_verdict(trial: dict[str, Any]) -> dict[str, Any]:
    old, new, had, has = (trial[name] for name in ("reward_before", "reward_after", "tokens_before", "tokens_after"))
    regressed = trial.get("regressed", [])
    said = f"The reward went from {old:.0%} to {new:.0%}, and the memory from {had} to {has} tokens."
    return {
        "episode": trial["before"],
        "edits": trial["edits"],
        "evidence": "re-run",
        "accepted": trial["committed"],
        "explanation": f"{said} It made {', '.join(regressed)} worse." if regressed else said,
        "before": old,
        "after": new,
        "tokens_before": had,
        "token_change": has - had,
        "rerun": trial["after"],
        "finding": trial["finding"],
        "memory_name": trial["memory"],
        "versions": (trial["parent"], trial["version"]),
        "other_reruns": trial.get("checks", 0),
        "broken": regressed,
    }
