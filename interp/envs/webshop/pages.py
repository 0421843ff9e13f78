"""What the two shops have in common: WebShop's actions, and its pages as text."""

import re
from collections.abc import Iterable

from agmr.interp.records import Feedback

SEPARATOR = " [SEP] "
REFUSAL = "Nothing happens."
BUY = "buy now"
_ACTION = re.compile(r"\s*(search|click)\s*\[(.+)\][\s.]*", re.IGNORECASE | re.DOTALL)


class Shopping:
    instructions = (
        "You shop online, with one action a turn: search[words] or click[button]. Search, open the best product, "
        "choose the options that the task asks for, and buy it."
    )
    min_similarity = 0.25  # any purchase is a guide to another, however unlike the products
    max_action_tokens = 96  # a search can repeat the whole task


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
