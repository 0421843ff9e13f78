"""The Agent Trajectory Interchange Format, in which Harbor and Terminal-Bench save any agent's run."""

from collections.abc import Iterator
from typing import Any

from agmr.interp.errors import InputError
from agmr.interp.importers.conversation import Log
from agmr.interp.importers.failures import flagged
from agmr.interp.importers.messages import Transcript, call_block, result_block, tool_definitions
from agmr.interp.importers.registry import log_format
from agmr.interp.importers.values import Object, as_text, at, dig, object_at, objects_at, rows_in, text_at, word_at


@log_format(lambda value: str(dig(value, "schema_version")).startswith("ATIF"))
def read_atif(value: Any, name: str, where: str) -> Iterator[Log]:
    """A step holds a turn together with its results. ATIF does not promise all of the prompt."""
    transcript, callers, turns, notes = Transcript(), dict[str, int](), 0, list[str]()
    for step in rows_in(value.get("steps"), where, "step"):
        with at(step.place):
            results = objects_at(object_at(step, "observation"), "results")
            turns += _add(transcript, step, results)
            for ref in (ref for result in results for ref in objects_at(result, "subagent_trajectory_ref")):
                callers[text_at(ref, "trajectory_id", "session_id")] = turns - 1
                if ref.get("trajectory_path"):
                    notes.append(f"the sub-agent that ran after step {turns - 1} is in {ref['trajectory_path']}")
    if value.get("continued_trajectory_ref"):
        notes.append(f"the run goes on in {value['continued_trajectory_ref']}")
    yield transcript.log(
        name,
        default_agent=as_text(dig(value, "agent", "model_name")),
        tools=tool_definitions(dig(value, "agent", "tool_definitions")),
        rules_role="user" if dig(value, "agent", "name") in ("claude-code", "codex") else "system",
    ).noted(*notes)
    for number, subagent in enumerate(rows_in(value.get("subagent_trajectories"), where, "sub-agent")):
        id_ = text_at(subagent, "trajectory_id", "session_id") or str(number)
        log, *further = read_atif(subagent, f"{name}/{id_}", subagent.place)
        yield log.spawned_by(name, callers.get(id_))
        yield from further


def _add(transcript: Transcript, step: Object, results: list[Object]) -> bool:
    """Whether the step is a new turn of the model."""
    source, text = word_at(step, "source"), step.get("message")
    if source not in ("system", "user", "agent"):
        raise InputError(f"unknown source {source!r}; expected system, user or agent")
    seen = [{"role": "user", "content": result["content"]} for result in results if result.get("content")]
    if source == "system" and dig(step, "extra", "context_management", "boundary") == "replace":
        transcript.compact(seen)
        return False
    if source != "agent":
        if source == "user" or not transcript.messages or transcript.messages[-1].role == "system":
            seen.insert(0, {"role": source, "content": text})
        else:
            transcript.left_out["notice"] += 1
        for item in seen:
            transcript.add(item)
        return False
    calls = [
        call_block(call.get("function_name"), call.get("arguments"), call.get("tool_call_id"))
        for call in objects_at(step, "tool_calls")
    ]
    is_step = not step.get("is_copied_context") and step.get("llm_call_count") != 0
    turn = {"role": "assistant", "model": step.get("model_name"), "content": text, "tool_calls": calls}
    transcript.add(turn | {"reasoning_content": step.get("reasoning_content")}, is_step)
    if any(_failed(object_at(part, "extra")) for part in (step, *results)):
        transcript.mark_failed()
    for result in results:
        if calls:
            transcript.add(result_block(result.get("content"), result.get("source_call_id") or calls[0]["id"], False))
        elif result.get("content"):
            transcript.add({"role": "user", "content": result["content"]})
    return is_step


def _failed(extra: Object) -> bool:
    """The format has no field for this, so each agent's converter uses `extra`."""
    return flagged(extra) or extra.get("tool_result_is_error") is True
