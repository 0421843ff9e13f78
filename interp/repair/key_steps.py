"""The paper's supervision: in a task that fails without memory and succeeds with it, the step that memory decided.

The step and its segment are named from the text alone, since attention is what they will be used to score.
"""

import logging

from pydantic import BaseModel

from agmr.interp.agent.retrieval import bm25_scores
from agmr.interp.context.trajectory import transfer
from agmr.interp.endpoint.client import Endpoint, InvalidReplyError
from agmr.interp.records import Episode
from agmr.interp.repair.descriptions import describe, describe_steps
from agmr.interp.repair.llm import check_ids

_log = logging.getLogger(__name__)
_TASK_WEIGHT = 0.1  # the task's words only choose among the segments that have the action's
_NAME = """An agent failed a task without memory, and succeeded with it.
step: the number of the step of the successful episode at which the memory made the difference.
segment: the id of the segment of memory behind that step's action."""
_EXAMPLE = """Memory, for the task: Make tea in pot 1.
[s0] Action: boil water
[s1] Action: add leaves to pot 1
Episode, for the task: Make tea in pot 4.
Step 0: boil water -> It boils.
Step 1: add leaves to pot 4 -> The tea brews.
Result: success
Without memory:
Step 0: boil water -> It boils.
Step 1: add salt to pot 4 -> Refused."""


class KeyStep(BaseModel):
    step: int
    segment: str


def key_step_by_rules(success: Episode, failure: Episode) -> KeyStep | None:
    """The first step that the failure did not take as well, if a segment has its words, and the nearest such one."""
    memory, without = success.memory, [step.action for step in failure.steps]
    texts = [transfer(segment.text, memory.task, success.task.description) for segment in memory.segments]
    taken = [step.action for step in success.steps]
    for t, step in enumerate(success.steps):
        if not step.rejected and without[: t + 1] != taken[: t + 1] and (near := bm25_scores(step.action, texts)).any():
            near += _TASK_WEIGHT * (near > 0) * bm25_scores(success.task.description, texts)
            return KeyStep(step=t, segment=memory.segments[int(near.argmax())].id)
    return None


def key_step_by_model(endpoint: Endpoint, success: Episode, failure: Episode) -> KeyStep | None:
    def check(reply: KeyStep) -> None:
        if not 0 <= reply.step < len(success.steps):
            raise ValueError(f"step must be from 0 to {len(success.steps) - 1}")
        check_ids(success.memory, [reply.segment])

    question = "\n".join([describe(success), "Without memory:", describe_steps(failure)])
    try:
        return endpoint.ask(_NAME, (_EXAMPLE, KeyStep(step=1, segment="s1")), question, check)
    except InvalidReplyError as error:
        _log.warning("no key step in %s: %s", success.task.id, error)
        return None
