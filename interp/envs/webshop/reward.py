"""WebShop's reward: type * (attributes matched + options matched + price within the limit) / (all of those)."""

from collections.abc import Callable, Iterable
from functools import cache
from threading import Lock

from rapidfuzz import fuzz, utils

from agmr.interp.envs.extras import extra
from agmr.interp.envs.webshop.catalog import Goal, Product
from agmr.interp.errors import EnvError

Nouns = Callable[[str], list[str]]
_MATCH = 85
# An option that contains one of these counts as the first that it contains.
_COLOURS = """
alabaster apricot aqua ash asphalt azure banana beige black blue blush bordeaux bronze brown burgundy camel camo caramel
champagne charcoal cheetah chestnut chocolate christmas coffee cognac copper coral cranberry cream crystal dark denim
eggplant elephant espresso fuchsia gold granite grape graphite grass gray green grey heather indigo ivory ivy khaki
lavender lemon leopard light lilac lime magenta maroon mauve merlot midnight mint mocha multicolor mushroom mustard
natural navy nude olive orange peach pewter pink plum purple rainbow red rose royal rust sand sapphire seashell silver
skull slate steel stone stonewash sunflower tan taupe teal tiger turquoise violet walnut wheat white wine yellow
""".split()  # noqa: SIM905


def reward(goal: Goal, bought: Product, chosen: Iterable[str], price: float, nouns: Nouns) -> float:
    texts = [text.lower() for text in (bought.title, " ".join(bought.features), bought.description)]
    attributes = sum(
        any(_alike(attribute, wanted) for attribute in bought.attributes) or any(wanted in text for text in texts)
        for wanted in goal.attributes
    )
    picked = [_colour(value) for value in chosen]
    # WebShop compares a templated option together with its name, and reduces it to no colour unless it is one.
    asked = [f"{name} {value}" if name and value not in _COLOURS else _colour(value) for name, value in goal.options]
    options = sum(any(_alike(pick, wanted) for pick in picked) for wanted in asked)
    matched = attributes + options + (price <= goal.price_limit)
    return type_reward(goal.product, bought, nouns) * matched / (len(goal.attributes) + len(goal.options) + 1)


def type_reward(wanted: Product, bought: Product, nouns: Nouns) -> float:
    wanted_nouns = nouns(wanted.title)
    shared = len(set(wanted_nouns) & set(nouns(bought.title))) / len(wanted_nouns) if wanted_nouns else 0.2
    if shared < 0.1:
        return 0.1 if shared else 0.0
    same = wanted.query == bought.query or len(wanted.categories & bought.categories) >= 2 or shared > 0.2
    return 1.0 if same else 0.5


@cache
def noun_tagger(name: str) -> Nouns:
    """A text's nouns, by a spaCy pipeline's name or folder."""
    with extra("WebShop"):
        import spacy
    try:
        pipeline, lock = spacy.load(name, exclude=["parser", "ner", "lemmatizer"]), Lock()
    except OSError as error:
        raise EnvError(
            f"WebShop's reward needs spaCy's {name}. Get it with: python -m spacy download {name}"
        ) from error

    def nouns(text: str) -> list[str]:
        with lock:
            return [token.text.lower() for token in pipeline(text) if token.pos_ in ("NOUN", "PROPN")]

    return nouns


def _colour(option: str) -> str:
    return next((colour for colour in _COLOURS if colour in option), option)


def _alike(a: str, b: str) -> bool:
    plain = (utils.default_process(text.encode("ascii", "ignore").decode()) for text in (a, b))
    return round(fuzz.token_set_ratio(next(plain), next(plain))) > _MATCH
