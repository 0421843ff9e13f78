from agmr.interp.agent.options import open_options
from agmr.interp.context.trajectory import from_steps
from agmr.interp.records import Feedback, Step, Task

TASK = Task("t", "Boil water.")
WAITING = from_steps("m", TASK.description, [("wait", ""), ("wait", "")])


def offered(steps, states, complete=True):
    feedback = Feedback("", options=("look", "wait"), options_complete=complete)
    return open_options(feedback, WAITING, TASK, steps, states)


def test_a_repeat_is_barred_only_in_the_same_state_and_something_is_always_left():
    wait, look = Step(0, "wait"), Step(0, "look")
    assert offered([wait], "ab") == offered([wait, look], "aaa") == ("look", "wait")
    assert offered([wait], "aa") == offered([wait, look], "aba") == offered([wait], ()) == ("look",)


def test_where_the_list_is_incomplete_an_accepted_action_is_repeated_as_often_as_in_the_memory():
    wait = Step(0, "wait")
    assert offered([wait], "aa", False) == ("look", "wait")
    assert offered([wait, wait], "aaa", False) == offered([Step(0, "wait", rejected=True)], "aa", False) == ("look",)


def test_a_remembered_action_is_offered_if_the_list_or_the_task_names_its_object():
    memory = from_steps("m", TASK.description, [(f"pour {thing}", "") for thing in ("water", "cup", "lava")])
    feedback = Feedback("", options=("take cup",), options_complete=False)
    assert open_options(feedback, memory, TASK, [], "a") == ("pour cup", "pour water", "take cup")
