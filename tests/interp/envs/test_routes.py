"""The reflector's and the refiner's handling of a memory whose route began in another room."""

from dataclasses import replace

import pytest
from helpers import scripted_refine

import agmr
from agmr import Edit, Finding, Task
from agmr.interp.context.trajectory import replayed
from agmr.interp.envs.scienceworld.routes import Route, routes
from agmr.interp.repair.refiner import LocalRefiner
from agmr.interp.repair.reflector import LocalReflector

WALK = [
    "walk to hall",
    "unbar gate to yard",
    "walk to yard",
    "lift hen",
    "walk to hall",
    "walk to red barn",
    "drop hen",
]
MEMORY = agmr.from_steps("m", "Take a hen to the red barn.", [(action, f"You {action}.") for action in WALK])
JUMPS = ("jump to hall", "jump to yard", "jump to red barn", "jump to loft", "sing hall")


def episode(*steps, options=JUMPS):
    """A step that ends in `!` was refused."""
    played = replayed("", MEMORY, Task("t", "Take a hen to the loft."), [(step.rstrip("!"), "") for step in steps])
    pairs = zip(played.steps, steps, strict=True)
    return replace(played, reward=0, steps=tuple(replace(s, rejected="!" in a, options=options) for s, a in pairs))


def test_a_route_needs_a_new_verb_that_is_on_offer_everywhere():
    lost = episode("walk to hall!", "walk to loft")
    assert routes(lost) == [Route(("s0", "s1", "s2"), "jump to yard"), Route(("s4", "s5"), "jump to red barn")]
    assert routes(replace(lost, steps=(lost.steps[0], replace(lost.steps[1], options=())))) == []
    assert routes(episode("x", options=("walk to hall", "walk to yard"))) == []
    assert routes(episode("x", options=(*JUMPS, *(jump.replace("jump", "shout") for jump in JUMPS)))) == []


@pytest.mark.parametrize(
    ("steps", "wanted"),
    [
        (["walk to hall!"], "jump to yard"),
        (["walk to yard", "lift hen", "walk to hall!"], "jump to loft"),
        (["walk to yard", "lift cow!"], ""),
    ],
)
def test_the_shortcut_is_wanted_on_the_route_where_the_agent_got_lost(steps, wanted):
    assert LocalReflector(routes=routes).reflect(episode(*steps)).wanted == wanted


def test_every_route_is_cut_short_and_the_outline_follows_later_edits(tmp_path):
    stored = agmr.open_store(tmp_path).get(scripted_refine(tmp_path, tasks=1).tasks[0].episode)
    lost = episode("walk to hall!")
    edits = LocalRefiner(routes=routes).propose(
        replace(stored, episode=lost), Finding("missed", 0, ("s0",), "", "jump to yard"), 0
    )
    short = agmr.apply_edits(MEMORY, edits)
    assert [(s.text.removeprefix("Action: "), s.observation) for s in short.segments] == [
        ("Order: jump, lift, jump, drop.", ""),
        *((action, f"You {action}.") for action in ("jump to yard", "lift hen", "jump to red barn", "drop hen")),
    ]
    again, wrong = (
        replace(stored, episode=replace(lost, memory=short)),
        Finding("attended-but-wrong", 0, ("s3",), "", "net hen"),
    )
    assert LocalRefiner(routes=routes).propose(again, wrong, 0)[-1] == Edit(
        "correct", short.segments[0].id, "Order: jump, net, jump, drop."
    )
