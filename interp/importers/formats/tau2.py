"""tau2-bench's results: simulations in which the simulated user has tools too, and the policy beside them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from agmr.interp.importers.conversation import Log
from agmr.interp.importers.formats.chat import reward_of
from agmr.interp.importers.messages import Transcript
from agmr.interp.importers.registry import log_format
from agmr.interp.importers.values import Object, as_text, at, dig, has_rows, listed, numbered_rows, objects_at, text_at


def _is_results(value: Any) -> bool:
    return has_rows(dig(value, "simulations"), "messages", "task_id") or has_rows(
        [value], "messages", "task_id", "termination_reason"
    )


@log_format(_is_results)
def read_tau2(value: Any, name: str, where: str) -> list[Log]:
    runs = numbered_rows(listed(value.get("simulations") or value), where, "simulation")
    return [_log(run, value.get("info"), name, place) for place, run in runs]


def _log(run: Object, info: Any, name: str, where: str) -> Log:
    transcript, rows = Transcript(), list(numbered_rows(listed(run.get("messages")), where, "message"))
    has_system = any(row.get("role") == "system" for _, row in rows)
    policy = None if has_system else run.get("policy") or dig(info, "environment_info", "policy")
    if policy:
        transcript.add({"role": "system", "content": as_text(policy)})
    for number, (place, row) in enumerate(rows):
        with at(place):
            for message in objects_at(row, "tool_messages") or [row]:
                if message.get("requestor") == "user" or (message.get("role") == "user" and message.get("tool_calls")):
                    transcript.left_out["entry of the user's own tools, which the agent does not see"] += 1
                else:  # the benchmark writes the opening greeting, not the model
                    transcript.add(message, is_step=bool(number or message.get("usage") or message.get("tool_calls")))
    trial = f"/trial-{run['trial']}" if run.get("trial") else ""
    log = replace(
        transcript.log(f"{name}/{text_at(run, 'task_id')}{trial}"),
        reward=reward_of(run, where),
        agent=as_text(dig(info, "agent_info", "llm")),
        errors_in_text=("tool",),
        rules_role=None if policy or has_system else "system",
    )
    return (
        log.noted("this log does not record the system prompt, so the domain's policy was put there") if policy else log
    )
