"""tau2-bench's results: simulations in which the simulated user has tools too, and the policy beside them."""

from typing import Any

from agmr.interp.importers.conversation import Log
from agmr.interp.importers.formats.chat import reward_of
from agmr.interp.importers.messages import Transcript
from agmr.interp.importers.registry import log_format
from agmr.interp.importers.values import ListedObject, as_text, at, dig, has_rows, objects_at, rows_in, text_at

_POLICY_NOTE = "this log does not record the system prompt, so the domain's policy was put there"


def _is_results(value: Any) -> bool:
    is_one_run = has_rows([value], "messages", "task_id", "termination_reason")
    return is_one_run or has_rows(dig(value, "simulations"), "messages", "task_id")


@log_format(_is_results)
def read_tau2(value: Any, name: str, where: str) -> list[Log]:
    runs = rows_in(value.get("simulations") or value, where, "simulation")
    return [_log(run, value.get("info"), name) for run in runs]


def _log(run: ListedObject, info: Any, name: str) -> Log:
    transcript, rows = Transcript(), rows_in(run.get("messages"), run.place, "message")
    has_system = any(row.get("role") == "system" for row in rows)
    policy = None if has_system else run.get("policy") or dig(info, "environment_info", "policy")
    if policy:
        transcript.add({"role": "system", "content": as_text(policy)})
    for number, row in enumerate(rows):
        with at(row.place):
            for message in objects_at(row, "tool_messages") or [row]:
                if message.get("requestor") == "user" or (message.get("role") == "user" and message.get("tool_calls")):
                    transcript.left_out["entry of the user's own tools, which the agent does not see"] += 1
                else:  # the benchmark writes the opening greeting, not the model
                    transcript.add(message, is_step=bool(number or message.get("usage") or message.get("tool_calls")))
    name += f"/{text_at(run, 'task_id')}" + (f"/trial-{run['trial']}" if run.get("trial") else "")
    agent, reward = as_text(dig(info, "agent_info", "llm")), reward_of(run, run.place)
    log = transcript.log(name, agent=agent, reward=reward, errors_in_text=("tool",)).with_rules_in_system()
    return log.noted(_POLICY_NOTE) if policy else log
