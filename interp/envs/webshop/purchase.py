"""Where a purchase went wrong. A shop refuses nothing and tells only the reward, so this compares the task's words with
the pages that the agent saw. It never sees the goal's product, and finds nothing in other worlds."""

import re
from collections.abc import Sequence

from agmr.interp.context.trajectory import action_of, transfer
from agmr.interp.envs.webshop.pages import BUY, SEPARATOR, parse, queries
from agmr.interp.records import Episode, Reflection, Segment

_WAYS = {"back to search", "< prev", "next >", "description", "features", "reviews", "attributes", BUY}
_LIMIT = re.compile(r"(?:lower|no more) than (\d+(?:\.\d+)?) dollars")
_PRICE = re.compile(r"\$(\d+(?:\.\d+)?)")


def bad_purchase(episode: Episode) -> Reflection | None:
    """An option that the task names and the agent did not choose or, failing that, the choice of the product."""
    steps = [(t, step) for t, step in enumerate(episode.steps) if not step.rejected]
    opened = [(t, step) for t, step in steps if _thing(step.action) and f"click[{BUY}]" not in step.options]
    if episode.success or not opened or _button(steps[-1][1].action) != BUY:
        return None
    (at, opening), (end, buying) = opened[-1], steps[-1]
    wish, offered = queries(episode.task.description)[0], _variants(opening.observation, buying.options)
    shown = _results(episode, at)
    affordable = [asin for asin, price in shown.items() if price <= _price_limit(episode)]
    asked = {name: _asked(wish, name, values) for name, values in offered.items()}
    lacking = any(f" {name}: " in wish and not value for name, value in asked.items())
    if not lacking and _thing(opening.action) not in shown.keys() - affordable:
        for name, value in asked.items():
            picks = [t for t, step in steps if t > at and _thing(step.action) in offered[name]]
            if value and not (picks and _thing(episode.steps[picks[-1]].action) == value):
                return _reflection(episode, picks[-1] if picks else end, f"click[{value}]", "option")
    # The engine ranks by more of a product's text than the page shows, so its order is the best guess there is.
    others = [asin for asin in affordable if asin not in {_thing(step.action) for _, step in opened}]
    searches = [(t, step) for t, step in steps if t < at and parse(step.action)[0] == "search"]
    first = affordable[:1] == [_thing(opening.action)]
    if searches and (first or not others) and parse(searches[-1][1].action)[1] != wish:
        return _reflection(episode, searches[-1][0], f"search[{wish}]", "search")
    return _reflection(episode, at, f"click[{others[0]}]" if others else "", "product")


def _reflection(episode: Episode, step: int, wanted: str, role: str) -> Reflection:
    """The relevant segments are the memory's steps that do the same job as the wanted one."""
    memory, roles = episode.memory, _roles(episode.memory.segments)
    alike = [s for s in memory.segments if roles[s.id] == role]
    same = [s for s in alike if transfer(action_of(s), memory.task, episode.task.description).lower() == wanted]
    later = {"search": "product", "product": "option", "option": "buy"}[role]
    before = next((id_ for id_, role in roles.items() if role in (later, "buy")), "")
    prose = tuple(s.id for s in memory.segments if not action_of(s))
    return Reflection(step, tuple(s.id for s in same or alike), prose, wanted, before)


def _roles(segments: Sequence[Segment]) -> dict[str, str]:
    roles, listing = {}, True
    for segment in segments:
        action, role = action_of(segment), ""
        if parse(action)[0] == "search":
            role, listing = "search", True
        elif _thing(action):
            role, listing = "product" if listing else "option", False
        roles[segment.id] = "buy" if _button(action) == BUY else role
    return roles


def _button(action: str) -> str:
    verb, argument = parse(action)
    return argument if verb == "click" else ""


def _thing(action: str) -> str:
    """The product or the option that an action clicks, if any."""
    return "" if _button(action) in _WAYS else _button(action)


def _variants(page: str, actions: Sequence[str]) -> dict[str, list[str]]:
    """A product's options by name. On its page, a name is followed by its values."""
    values, name, found = set(map(_thing, actions)), "", dict[str, list[str]]()
    for part in map(str.lower, page.split(SEPARATOR)):
        if part and part in values:
            found.setdefault(name, []).append(part)
        else:
            name = part
    return found


def _asked(wish: str, name: str, values: Sequence[str]) -> str:
    """The longest value that the task spells. A templated task has it whole, behind the option's name."""
    shape = rf" {re.escape(name)}: %s(?:$|, and )" if f" {name}: " in wish else r"(?<![\w'.-])%s(?![\w'-])"
    spelled = (value for value in values if re.search(shape.replace("%s", re.escape(value)), wish))
    return max(spelled, key=len, default="")


def _results(episode: Episode, at: int) -> dict[str, float]:
    """The lowest price of each product on the page from which one was opened. It comes after the id and the title."""
    earlier = [step for step in episode.steps[:at] if not step.rejected]
    parts = earlier[-1].observation.split(SEPARATOR) if earlier else []
    listed = set(map(_thing, episode.steps[at].options))
    prices = ((asin.lower(), _PRICE.match(tag)) for asin, tag in zip(parts, parts[2:], strict=False))
    return {asin: float(price[1]) for asin, price in prices if price and asin in listed}


def _price_limit(episode: Episode) -> float:
    """The first message has it: in the task, or on the first page."""
    told = _LIMIT.search(episode.messages[episode.steps[0].message - 1].content)
    return float(told[1]) if told else float("inf")
