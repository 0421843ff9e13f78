"""What the two shops have in common: WebShop's actions, and its pages as text."""

import re
from collections.abc import Iterable

from agmr.interp.records import Feedback, Split, Task, digest

SEPARATOR = " [SEP] "
REFUSAL = "Nothing happens."
BUY = "buy now"
_SPLITS: tuple[Split, ...] = ("test", "dev", "train", "train", "train")
_ACTION = re.compile(r"\s*(search|click)\s*\[(.+)\][\s.]*", re.IGNORECASE | re.DOTALL)


class Shopping:
    instructions = (
        "You shop online, with one action a turn: search[words] or click[button]. Search, open the best product, "
        "choose the options that the task asks for, and buy it."
    )
    min_similarity = 0.25  # any purchase is a guide to another, however unlike the products
    max_action_tokens = 96  # a search can repeat the whole task
    loop_revision = 2  # since the first, a purchase that misses the reward is diagnosed

    def is_synthetic(self, task: Task) -> bool:
        return bool(template_of(task.description))


def template_of(instruction: str) -> str:
    """What all the templated goals for one product share. Nothing for a person's, which WebShop has in lower case."""
    if not instruction.startswith("Find me "):
        return ""
    wish = re.sub(r",? and price lower than .*", "", instruction)
    return wish.partition(": ")[0].rpartition(" with ")[0] or wish


def split_of(product: str) -> Split:
    """A fifth of the products are for test and a fifth for dev, whatever the seed."""
    return _SPLITS[int(digest(product), 16) % len(_SPLITS)]


def parse(action: str) -> tuple[str, str]:
    """The verb and its argument in lower case, or two empty strings."""
    match = _ACTION.fullmatch(action)
    return (match[1].lower(), match[2].strip().lower()) if match else ("", "")


def queries(instruction: str) -> list[str]:
    """What an agent that chooses among actions may search for: the instruction, cut ever shorter."""
    wish = re.sub(r"^find me |,? and price lower than .*", "", instruction.lower())
    unvaried = re.sub(r" with [\w ]+: .*", "", wish)
    return list(dict.fromkeys(filter(None, [wish, unvaried, re.split(r" (?:with|for|that) ", unvaried)[0]])))


def browsing(page: Iterable[str], buttons: Iterable[str], instruction: str, can_search: bool) -> Feedback:
    """Only a purchase is scored, so nothing on the way counts as progress."""
    options = [f"search[{query}]" for query in queries(instruction)] if can_search else []
    options += [f"click[{button}]" for button in dict.fromkeys(buttons) if button != "search"]
    return Feedback(SEPARATOR.join(page), options=tuple(options))


def bought(reward: float) -> Feedback:
    return Feedback("Thank you for shopping with us!", reward, done=True, progress=reward)
