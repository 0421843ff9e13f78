"""The actions among which an agent chooses. Greedy decoding would repeat one for ever, so repeats are barred."""

import re
from collections import Counter
from collections.abc import Sequence

from agmr.interp.context.trajectory import action_of, transfer
from agmr.interp.records import Feedback, Memory, Step, Task


def open_options(
    feedback: Feedback, memory: Memory, task: Task, steps: Sequence[Step], states: Sequence[object] = ()
) -> tuple[str, ...]:
    """The valid actions, less those already tried in this state.

    `states` has the state before each step, and then the present one. Without it, all the steps since the task last
    advanced count as taken in one state.
    """
    recalled = _recalled(feedback, memory, task, task.description if states else "")
    options = {*feedback.options, *recalled}
    if states:
        here = [step for step, state in zip(steps, states, strict=False) if state == states[-1]]
        tries = Counter(step.action for step in here)
        # Waiting, or reading a thermometer, changes nothing that shows. It may be repeated as often as in the memory.
        barred = {step.action for step in here if step.rejected or tries[step.action] >= recalled[step.action]}
    else:
        advanced = [t for t in range(len(steps)) if steps[t].progress > (steps[t - 1].progress if t else 0)]
        barred = {step.action for step in steps[max(advanced, default=0) :]}
    return tuple(sorted(options - barred or options))


def _recalled(feedback: Feedback, memory: Memory, task: Task, named: str) -> Counter[str]:
    """The memory may know a wording that an incomplete list lacks. It is offered if it ends on a thing here or `named`.

    ScienceWorld's task can say `recipe` for what its list calls otherwise.
    """
    if feedback.options_complete:
        return Counter()
    things = {word for option in feedback.options for word in option.split()} | set(re.findall(r"\w+", named))
    actions = (transfer(action_of(segment), memory.task, task.description) for segment in memory.segments)
    return Counter(action for action in actions if action and action.split()[-1] in things)
