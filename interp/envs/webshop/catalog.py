"""WebShop's own data files, as products, goals and a search engine."""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from threading import Lock

import bm25s
import numpy as np
from bm25s.stopwords import STOPWORDS_EN
from pydantic import BaseModel

from agmr.interp.envs.extras import extra, read_json
from agmr.interp.errors import InputError
from agmr.interp.records import digest

_RESULTS = 50
_UNKNOWN_PRICE = 100.0
_LIMITS = range(10, 1000, 10)
# As Lucene cuts words: a point or an apostrophe stays between two letters or two digits.
_WORD = re.compile(r"\w+(?:(?:(?<=[^\W\d])[.':\u2019](?=[^\W\d])|(?<=\d)[.,;'](?=\d))\w+)*")


@dataclass(frozen=True)
class Product:
    """`prices` is one price, or the ends of a range."""

    asin: str
    title: str
    description: str
    features: tuple[str, ...]
    department: str
    categories: frozenset[str]
    query: str
    prices: tuple[float, ...]
    options: dict[str, tuple[str, ...]]
    attributes: tuple[str, ...]


@dataclass(frozen=True)
class Goal:
    """An option is (name, value). People's instructions give no names."""

    id: str
    product: Product
    instruction: str
    attributes: tuple[str, ...]
    options: tuple[tuple[str, str], ...]
    price_limit: float


class _OptionValue(BaseModel):
    value: str


class _Item(BaseModel):
    asin: str
    name: str
    category: str
    query: str
    product_category: str
    full_description: str | None = None
    small_description: list[str] | str | None = None
    pricing: str | None = None
    customization_options: dict[str, list[_OptionValue] | None] | str | None = None


class _Wish(BaseModel):
    attributes: list[str] = []
    instruction: str | None = None
    instruction_attributes: list[str] = []
    instruction_options: list[str] = []


class Catalog:
    """It never changes, so a batch's shops share one. `fingerprint` tells one set of files from another."""

    def __init__(self, folder: Path) -> None:
        with extra("WebShop"):
            import Stemmer
        size = "_1000" if (folder / "items_shuffle_1000.json").exists() else ""
        if not (folder / f"items_shuffle{size}.json").exists():
            raise InputError(f"{folder} has no items_shuffle_1000.json. Name the folder of WebShop's data files.")
        items = read_json(folder / f"items_shuffle{size}.json", list[_Item])
        self._templated = read_json(folder / f"items_ins_v2{size}.json", dict[str, _Wish])
        human = folder / "items_human_ins.json"
        self._human = read_json(human, dict[str, list[_Wish]]) if human.exists() else {}
        self.products: dict[str, Product] = {}
        for item in items:
            if item.asin != "nan" and len(item.asin) <= 10:  # WebShop drops the others too
                self.products.setdefault(item.asin, _product(item, self._templated.get(item.asin, _Wish())))
        if not self.products:
            raise InputError(f"{folder / f'items_shuffle{size}.json'} has no products")
        self.fingerprint = digest([(p.asin, p.title, p.prices, p.attributes) for p in self.products.values()])
        self._stemmer, self._stemming = Stemmer.Stemmer("porter"), Lock()
        self._index = bm25s.BM25(k1=0.9, b=0.4, method="lucene")
        self._index.index([self._terms(_document(p)) for p in self.products.values()], show_progress=False)

    def search(self, query: str) -> list[Product]:
        if not (terms := [term for term in self._terms(query) if term in self._index.vocab_dict]):
            return []
        scores, products = self._index.get_scores(terms), list(self.products.values())
        return [products[n] for n in np.argsort(-scores, kind="stable")[:_RESULTS] if scores[n] > 0]

    def price(self, product: Product, seed: int) -> float:
        return random.Random(f"{seed}/{product.asin}").uniform(product.prices[0], product.prices[-1])

    def goals(self, seed: int) -> Iterator[Goal]:
        """Every instruction that a person wrote, and one templated goal for each product that has one."""
        for asin, product in self.products.items():
            rng, wishes = random.Random(f"{seed}/{asin}/goals"), self._human.get(asin, [])
            above = [limit for limit in _LIMITS if limit > self.price(product, seed)][:4]
            for n, wish in enumerate([self._templated.get(asin, _Wish()), *wishes]):
                if not wish.instruction or not wish.instruction_attributes:
                    continue
                if n:
                    options, text = [("", value) for value in wish.instruction_options], wish.instruction.strip(".")
                else:
                    options = [(name, rng.choice(values)) for name, values in sorted(product.options.items())]
                    named = ", and ".join(f"{name}: {value}" for name, value in options)
                    text = f"{wish.instruction} with {named}" if named else wish.instruction
                limit = max(rng.sample(above, 2)) if len(above) > 1 else float("inf")
                text += f", and price lower than {limit:.2f} dollars" if len(above) > 1 else ""
                yield Goal(f"{asin}/{n}", product, text, tuple(wish.instruction_attributes), tuple(options), limit)

    def _terms(self, text: str) -> list[str]:
        words = (re.sub(r"['\u2019]s$", "", word) for word in _WORD.findall(text.lower()))
        with self._stemming:
            return list(self._stemmer.stemWords([word for word in words if word not in STOPWORDS_EN]))


def open_catalog(folder: Path) -> Catalog:
    stamps = tuple((path.name, path.stat().st_mtime_ns) for path in sorted(folder.glob("items_*.json")))
    return _cached(folder, stamps)


@lru_cache(maxsize=1)
def _cached(folder: Path, stamps: object) -> Catalog:
    return Catalog(folder)


def _product(item: _Item, wish: _Wish) -> Product:
    features, choices = item.small_description or [], item.customization_options
    prices = [float(price.replace(",", "")) for price in re.findall(r"\$\s*(\d[\d,]*(?:\.\d+)?)", item.pricing or "")]
    return Product(
        asin=item.asin,
        title=item.name,
        description=item.full_description or "",
        features=(features,) if isinstance(features, str) else tuple(features),
        department=item.category,
        categories=frozenset(part.strip() for part in item.product_category.split("\u203a")),
        query=item.query.lower().strip(),
        prices=tuple(prices[:2]) or (_UNKNOWN_PRICE,),
        options={
            name.lower(): tuple(choice.value.strip().replace("/", " | ").lower() for choice in values)
            for name, values in (choices.items() if isinstance(choices, dict) else ())
            if values
        },
        attributes=tuple(wish.attributes),
    )


def _document(product: Product) -> str:
    """What WebShop indexes."""
    options = (f"{name}: {', '.join(values)}" for name, values in product.options.items())
    return " ".join([product.title, product.description, *product.features[:1], *options])
