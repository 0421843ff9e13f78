"""The full WebShop, behind AgentGym's HTTP server."""

import random
import re
from collections.abc import Collection
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import httpx
from pydantic import BaseModel, TypeAdapter, ValidationError

from agmr.interp.envs.extras import read_json
from agmr.interp.envs.webshop.pages import REFUSAL, SEPARATOR, Shopping, bought, browsing, parse, split_of, template_of
from agmr.interp.errors import EnvError, InputError
from agmr.interp.importers.validation import is_plain_url
from agmr.interp.records import Feedback, Split, Task, digest

T = TypeVar("T")
_TEST, _DEV = range(500), range(500, 1500)  # WebShop's own split of its goals
_PRICE = re.compile(r",? and price lower than [\d.]+ dollars$")


class _StepReply(BaseModel):
    state: str
    reward: float
    done: bool


class _ActionsReply(BaseModel):
    has_search_bar: bool
    clickables: list[str]


class WebShopClient(Shopping):
    """`goals` is how many the server has. It shows no gold path, so memory starts from the agent's own successes.

    The server draws price limits anew for each environment that it creates, so a task is described without its limit,
    and the first page tells it. Two runs of a task are the same in all else, and that is checked.

    Templated goals are split by product, unless `by_product` is off. People's do not name theirs, and go by number.
    `test_goals` is a JSON list of the numbers to test on, such as ETO's.
    """

    def __init__(
        self,
        url: str,
        seed: int = 0,
        goals: int = 6910,
        max_steps: int = 10,
        timeout: float = 120,
        by_product: bool = True,
        test_goals: str | None = None,
        instructions: str = Shopping.instructions,
    ) -> None:
        self.instructions = instructions
        if not is_plain_url(str(url)):
            raise InputError("WebShop's url is such as http://127.0.0.1:36001, with no password or query")
        self.name, self.max_steps = f"webshop-http-{digest(url.rstrip('/'))[:6]}", max_steps
        self._url, self._timeout, self._seed, self._goals = url, timeout, seed, goals
        self._test: Collection[int] = _read_goals(Path(test_goals).expanduser(), goals) if test_goals else _TEST
        self._by_product = by_product and not test_goals
        # A memory that was trained under one split has seen the test products of another.
        self.split_name = digest(sorted(self._test))[:6] if test_goals else "by-product" * by_product
        self._http = httpx.Client(base_url=url, timeout=timeout)
        self._created: int | None = None
        self._instruction, self._last = "", Feedback("")

    def tasks(self, split: Split, count: int) -> list[Task]:
        """The server tells a goal only once it is opened, so goals are opened until enough are in the split."""
        numbers = [n for n in range(self._goals) if self._numbered(n) == split]
        rng = random.Random(f"{self._seed}/{split}")
        order = rng.sample(numbers, len(numbers))
        if self._by_product:  # a templated goal of any number can be in this split
            rest = [n for n in range(self._goals) if self._numbered(n) != split]
            order += rng.sample(rest, len(rest))
        opened = ((n, Task(f"goal/{n}", _PRICE.sub("", self._open(n)))) for n in order)
        return list(islice((task for n, task in opened if self._split(n, task) == split), count))

    def _numbered(self, n: int) -> Split:
        return "test" if n in self._test else "dev" if n in _DEV else "train"

    def _split(self, n: int, task: Task) -> Split:
        template = template_of(task.description)
        if template and self._test is not _TEST:
            raise EnvError(
                f"test_goals numbers human goals, but the server's {task.id} is templated: see its human_goals"
            )
        return split_of(template) if template and self._by_product else self._numbered(n)

    def reset(self, task: Task) -> Feedback:
        if not (match := re.fullmatch(r"goal/(\d+)", task.id)):
            raise InputError(f"WebShop has no goal {task.id!r}")
        self._instruction = self._open(int(match[1]))
        if _PRICE.sub("", self._instruction) != task.description:
            raise EnvError(f"the server's {task.id} is now {self._instruction!r}, and no longer {task.description!r}")
        limit = _PRICE.search(self._instruction)
        return self._page(
            ["WebShop", *([f"Pay no more than {limit[0].split()[-2]} dollars"] if limit else []), "Search"]
        )

    def step(self, action: str) -> Feedback:
        verb, argument = parse(action)
        if verb != "search" and f"click[{argument}]" not in self._last.options:
            return replace(self._last, observation=REFUSAL, rejected=True)  # the server would show the page again
        outcome = self._ask(_StepReply, "POST", "/step", json=self._addressed(action=f"{verb}[{argument}]"))
        if outcome.done:
            return bought(outcome.reward)
        # Every page repeats the task.
        return self._page([p for p in outcome.state.split(SEPARATOR) if p not in ("Instruction:", self._instruction)])

    def state_key(self) -> tuple[object, ...]:
        """The page, less the refusal that may stand in its place. The server does not show which options are chosen."""
        return self._last.observation, self._last.options

    def close(self) -> None:
        """The server has no way to end an environment."""
        self._http.close()

    def _open(self, session: int) -> str:
        """Start a goal, and return its instruction."""
        if self._created is None:
            self._created = self._ask(int, "POST", "/create")
        self._ask(object, "POST", "/reset", json=self._addressed(session_id=session))
        return self._ask(str, "GET", "/instruction_text", params=self._addressed()).removeprefix("Instruction:").strip()

    def _page(self, parts: list[str]) -> Feedback:
        actions = self._ask(_ActionsReply, "GET", "/available_actions", params=self._addressed())
        self._last = browsing(parts, map(str.lower, actions.clickables), self._instruction, actions.has_search_bar)
        return self._last

    def _addressed(self, **fields: Any) -> dict[str, Any]:
        return {"env_idx": self._created, **fields}

    def _ask(self, shape: type[T], method: str, path: str, **request: Any) -> T:
        try:
            response = self._http.request(method, path, **request).raise_for_status()
            return TypeAdapter(shape).validate_json(response.content)
        except httpx.TimeoutException:
            cause = f"gave no answer to {path} in {self._timeout:g} s"
        except httpx.HTTPStatusError as error:
            cause = f"answered {path} with {error.response.status_code}"
        except httpx.HTTPError:
            cause = "cannot be reached. Is AgentGym's webshop server running?"
        except ValidationError:
            cause = f"answered {path} with something that is not AgentGym's reply"
        raise EnvError(f"the WebShop server {self._url} {cause}")


def _read_goals(path: Path, goals: int) -> frozenset[int]:
    numbers = frozenset(read_json(path, list[int]))
    if not numbers or min(numbers) < 0 or max(numbers) >= goals:
        raise InputError(f"{path} must list goals from 0 to {goals - 1}; if the server has more, say so with goals=")
    return numbers
