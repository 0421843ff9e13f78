"""A seeded WebShop in this process."""

import os
import random
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from agmr.interp.context.trajectory import from_steps
from agmr.interp.envs.extras import in_turns
from agmr.interp.envs.webshop.catalog import Goal, Product, open_catalog
from agmr.interp.envs.webshop.pages import BUY, REFUSAL, Shopping, bought, browsing, parse, queries, split_of
from agmr.interp.envs.webshop.reward import noun_tagger, reward
from agmr.interp.errors import EnvError, InputError
from agmr.interp.records import Feedback, Memory, Split, Task, digest

_BACK, _PREVIOUS, _NEXT = "Back to Search", "< Prev", "Next >"
_DETAILS = ("Description", "Features", "Reviews")


@dataclass
class _Visit:
    """Where the shopper is: at the search bar, in the `results`, on a `product`, or in one of its details."""

    goal: Goal
    results: list[Product] | None = None
    page: int = 0
    product: Product | None = None
    detail: str = ""
    chosen: dict[str, str] = field(default_factory=dict)


class WebShop(Shopping):
    """The seed draws prices, price limits and the options that a goal asks for. No product is in two splits."""

    def __init__(
        self,
        seed: int = 0,
        data: str | None = None,
        page_size: int = 10,
        max_steps: int = 10,
        tagger: str = "en_core_web_sm",
        instructions: str = Shopping.instructions,
    ) -> None:
        self.instructions = instructions
        if not (folder := data or os.environ.get("WEBSHOP_DATA")):
            raise InputError("WebShop needs its data files: set $WEBSHOP_DATA, or --env-option data=FOLDER")
        if page_size < 1:
            raise InputError(f"page_size must be at least 1, not {page_size}")
        self._catalog, self._nouns = open_catalog(Path(folder).expanduser()), noun_tagger(tagger)
        self._seed, self._page_size, self.max_steps = seed, page_size, max_steps
        self.name = f"webshop-{digest(self._catalog.fingerprint, page_size, tagger)[:6]}-{seed}"
        self._goals = {goal.id: goal for goal in self._catalog.goals(seed)}
        self._visit: _Visit | None = None

    def tasks(self, split: Split, count: int) -> list[Task]:
        seeds = {goal.product.asin for goal, _ in self._demonstrations()} if split == "train" else set()
        queues = ([g for g in goals if g.product.asin not in seeds] for goals in self._by_department(split).values())
        return [_task(goal) for goal in in_turns(queues)][:count]

    def seed_memories(self) -> list[Memory]:
        """For each department, the straight way to a training goal's own product."""
        memories = []
        for goal, actions in self._demonstrations():
            self.reset(task := _task(goal))
            steps = [(action, self.step(action).observation) for action in actions]
            memories.append(from_steps(task.family, task.description, steps, f"gold path of {task.id}"))
        return memories

    def reset(self, task: Task) -> Feedback:
        if task.id not in self._goals:
            raise InputError(f"WebShop has no goal {task.id!r}")
        self._visit = _Visit(self._goals[task.id])
        return self._view(self._visit)

    def step(self, action: str) -> Feedback:
        if (visit := self._visit) is None:
            raise EnvError("WebShop has no visit under way: call reset first")
        verb, argument = parse(action)
        if verb == "search":  # WebShop takes a search on any page
            self._visit = _Visit(visit.goal, self._catalog.search(argument))
            return self._view(self._visit)
        if f"click[{argument}]" not in (view := self._view(visit)).options:
            return replace(view, observation=REFUSAL, rejected=True)
        if argument == BUY and visit.product:
            self._visit, price = None, self._catalog.price(visit.product, self._seed)
            return bought(reward(visit.goal, visit.product, visit.chosen.values(), price, self._nouns))
        self._visit, said = self._click(visit, argument)
        view = self._view(self._visit)
        return replace(view, observation=said or view.observation)

    def state_key(self) -> object:
        return self._visit

    def close(self) -> None:
        """Nothing to release."""

    def _click(self, visit: _Visit, button: str) -> tuple[_Visit, str]:
        """The visit after a click and, if the page stays as it is, what to say instead of showing it again."""
        if button == _BACK.lower():
            return _Visit(visit.goal), ""
        if visit.detail:
            return replace(visit, detail=""), ""
        if visit.product is None:
            if button in (_PREVIOUS.lower(), _NEXT.lower()):
                return replace(visit, page=visit.page + (1 if button == _NEXT.lower() else -1)), ""
            return replace(visit, product=next(p for p in visit.results or () if p.asin.lower() == button)), ""
        if button == _PREVIOUS.lower():
            return replace(visit, product=None, chosen={}), ""
        if button.title() in _DETAILS:
            return replace(visit, detail=button), ""
        name = next(name for name, values in reversed(visit.product.options.items()) if button in values)
        return replace(visit, chosen=visit.chosen | {name: button}), f"You have clicked {button}."

    def _view(self, visit: _Visit) -> Feedback:
        page, buttons = [_BACK, _PREVIOUS], [_BACK, _PREVIOUS]
        if visit.results is None:
            page, buttons = ["WebShop", "Search"], []
        elif (product := visit.product) is None:
            start = visit.page * self._page_size
            shown = visit.results[start : start + self._page_size]
            turns = [_PREVIOUS] * bool(start) + [_NEXT] * (start + len(shown) < len(visit.results))
            page = [_BACK, f"Page {visit.page + 1} (Total results: {len(visit.results)})", *turns]
            page += [part for p in shown for part in (p.asin, p.title, _price_tag(p))]
            buttons = [_BACK, *turns, *(p.asin for p in shown)]
        elif visit.detail:
            page += {"description": [product.description], "features": list(product.features)}.get(visit.detail, [])
        else:
            page += [part for name, values in product.options.items() for part in (name, *values)]
            page += [product.title, f"Price: {_price_tag(product)}", "Rating: N.A.", *_DETAILS, BUY.title()]
            buttons += [*_DETAILS, BUY, *(value for values in product.options.values() for value in values)]
        return browsing(page, map(str.lower, buttons), visit.goal.instruction, visit.results is None)

    def _by_department(self, split: Split) -> dict[str, list[Goal]]:
        goals = [g for g in self._goals.values() if split_of(g.product.asin) == split]
        random.Random(f"{self._seed}/{split}").shuffle(goals)
        names = sorted({goal.product.department for goal in goals})
        return {name: [goal for goal in goals if goal.product.department == name] for name in names}

    def _demonstrations(self) -> list[tuple[Goal, list[str]]]:
        """In each department, the first goal that can be met from the first page. One with options teaches more."""
        found: list[tuple[Goal, list[str]]] = []
        for goals in self._by_department("train").values():
            paths = ((goal, self._gold(goal)) for goal in sorted(goals, key=lambda goal: not goal.options))
            found += islice(((goal, path) for goal, path in paths if path), 1)
        return found

    def _gold(self, goal: Goal) -> list[str]:
        """The straight way to the goal's own product, if that is on the first page and earns the whole reward."""
        product, query = goal.product, queries(goal.instruction)[0]
        picks = [value for name, value in goal.options if name]
        if (
            product not in self._catalog.search(query)[: self._page_size]
            or reward(goal, product, picks, self._catalog.price(product, self._seed), self._nouns) < 1
        ):
            return []
        return [f"search[{query}]", *(f"click[{button}]" for button in (product.asin.lower(), *picks, BUY))]


def _task(goal: Goal) -> Task:
    return Task(goal.id, goal.instruction, goal.product.department)


def _price_tag(product: Product) -> str:
    return " to ".join(f"${price}" for price in product.prices)
