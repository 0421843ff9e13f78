"""Find a memory's routes: walks from room to room, which hold only from the room where its own task began.

An action that was on offer at every step, as `teleport to` is, works from anywhere and can replace a route. The search
reads only the options, so it also serves a user's wrapper of ScienceWorld, and finds nothing in other worlds.
"""

from itertools import groupby

from agmr.interp.context.prompt import shared_prefix
from agmr.interp.context.trajectory import Route, action_of
from agmr.interp.records import Episode


def routes(episode: Episode) -> list[Route]:
    """The memory's routes, under the one verb that is new to it and replaces the most steps. None, on a tie."""
    actions = [action_of(segment).split() for segment in episode.memory.segments]
    always = set.intersection(*(set(step.options) for step in episode.steps)) if episode.steps else set()
    known = {words[0] for words in actions if words}
    by_verb: dict[str, list[list[str]]] = {}
    for words in map(str.split, sorted(always)):
        if words and words[0] not in known:
            by_verb.setdefault(words[0], []).append(words)
    # A verb with one object leads nowhere else.
    found = [_under(episode, actions, options) for options in by_verb.values() if len(options) > 1]
    sizes = [sum(len(route.segments) for route in routes_found) for routes_found in found]
    return found[sizes.index(max(sizes))] if sizes and sizes.count(max(sizes)) == 1 else []


def _under(episode: Episode, actions: list[list[str]], options: list[list[str]]) -> list[Route]:
    def restated(action: list[str]) -> str:
        """The option that is this action's ending behind another verb."""
        fitting = (" ".join(o) for o in options if 0 < len(o) - 1 == shared_prefix(o[::-1], action[::-1]))
        return max(fitting, key=len, default="")

    steps = zip(episode.memory.segments, map(restated, actions), strict=True)
    runs = (list(run) for fits, run in groupby(steps, key=lambda step: bool(step[1])) if fits)
    return [Route(tuple(segment.id for segment, _ in run), run[-1][1]) for run in runs if len(run) > 1]
