"""Defaults, and the settings that running, refining and evaluating share."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from platformdirs import user_cache_dir

if TYPE_CHECKING:
    from agmr.interp.protocols import Embedder, Refiner, Reflector


DEFAULT_MODEL = "ibm-granite/granite-4.0-350m"
DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
DEFAULT_STORE = ".agmr"
DEFAULT_PORT = 8050
ENVIRONMENTS = {
    "runbook": "agmr.interp.envs.runbook.env:Runbook",
    "dataset": "agmr.interp.envs.dataset:Dataset",
    "runbook-long": "agmr.interp.envs.runbook.long:LongRunbook",
    "scienceworld": "agmr.interp.envs.scienceworld.env:ScienceWorld",
    "alfworld": "agmr.interp.envs.alfworld.env:AlfWorld",
    "webshop": "agmr.interp.envs.webshop.shop:WebShop",
    "webshop-http": "agmr.interp.envs.webshop.client:WebShopClient",
}

PathLike = str | os.PathLike[str]
OnProgress = Callable[[int, int, str], None]
"""Told how many units are done, of how many, and what is happening."""


def user_folder() -> Path:
    """Where agmr keeps what belongs to this user, and to no store."""
    return Path(os.environ.get("AGMR_CACHE") or user_cache_dir("agmr"))


def quiet(done: int, total: int, message: str) -> None:
    """Report no progress."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """`reflector` and `refiner` are `local`, `llm` (behind `endpoint`), a dotted path or an object. By default they
    are `llm` if there is an endpoint. `form` is `chat` or `plain`, and by default the environment's.

    `policy_options` and the `library` files are for `evaluate`'s methods that are made of policies.
    `budget` is the tokens that each of `evaluate`'s searches may read, and `max_memory_tokens` what it slims to.
    A model plays `batch` episodes at once. `workers` starts Ray here, and `ray` is the address of a cluster to join.
    Workers share the GPUs equally, unless each is given `gpus_per_worker`.
    `agent_endpoint` is a llama.cpp or vLLM server with the same weights, on which the agent then plays.
    With `measure_all`, `evaluate` measures C also in the episodes that no method reads.
    """

    heads: str | Sequence[tuple[int, int]] | None = None
    query: Literal["action", "last"] = "action"
    form: Literal["chat", "plain"] | None = None
    decoding: Literal["choice", "free"] = "choice"
    thought_tokens: int = 48
    env_options: Mapping[str, Any] = field(default_factory=dict)
    seed_memory: bool = True
    embedder: str | Embedder = DEFAULT_EMBEDDER
    min_similarity: float | None = None
    reflector: str | Reflector = ""
    refiner: str | Refiner = ""
    retries: int = 3
    gate: Literal["paper", "strict", "gain"] = "gain"
    confirm: bool = False
    endpoint: str | None = None
    endpoint_model: str | None = None
    endpoint_timeout: float = 120
    policy_options: Mapping[str, Any] = field(default_factory=dict)
    library: Sequence[str] = ()
    batch: int | None = None
    workers: int | None = None
    ray: str | None = None
    gpus_per_worker: float | None = None
    budget: int | None = None
    max_memory_tokens: int | None = None
    agent_endpoint: str | None = None
    measure_all: bool = False

    def __post_init__(self) -> None:
        for part in ("reflector", "refiner"):
            object.__setattr__(self, part, getattr(self, part) or ("llm" if self.endpoint else "local"))

    @property
    def on_ray(self) -> bool:
        return bool(self.workers or self.ray or self.gpus_per_worker)

    @property
    def language_model(self) -> str | None:
        """What names the endpoint's model in a run's key."""
        return self.endpoint_model or self.endpoint
