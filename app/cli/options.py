"""Options that several commands share."""

import dataclasses
import functools
import inspect
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from agmr.app.setup.settings import DEFAULT_EMBEDDER, DEFAULT_MODEL, DEFAULT_STORE, ENVIRONMENTS, Settings
from agmr.interp.errors import InputError

if TYPE_CHECKING:
    from agmr.app.setup.models import ModelSpec

StoreOption = Annotated[Path, Option("--store", metavar="DIR", help="The store's folder.")]
JsonOption = Annotated[bool, Option("--json", help="Print JSON.")]
EnvOption = Annotated[str, Option("--env", help=f"{', '.join(ENVIRONMENTS)}, or your own as my_pkg:MyEnv.")]
OwnEnvOption = Annotated[str | None, Option("--env", help="Your my_pkg:MyEnv, so that its episodes can re-run.")]
SeedOption = Annotated[int, Option(help="Decides the environment's world and its tasks.")]
BankOption = Annotated[str | None, Option(help="The group of memories to use. By default, one for each env and seed.")]
HeadsOption = Annotated[
    str | None,
    Option(help="Such as 20-8,20-6; all; a method of `agmr heads`; or a head list's file. By default, paper."),
]
QueryOption = Annotated[
    Literal["action", "last"], Option(help="Read at the action's tokens, or at the last prompt token.")
]
PolicyOption = Annotated[list[str] | None, Option(help="NAME=VALUE for each policy that takes it. Repeatable.")]
BudgetOption = Annotated[
    int | None, Option(metavar="TOKENS", help="What a search may have the model read. By default, 24 checks' worth.")
]
SlimOption = Annotated[int | None, Option(min=1, help="Slim the memory to this many tokens.")]
SamplesOption = Annotated[int, Option(min=1, help="Samples of each prompt at the endpoint.", rich_help_panel="Judges")]
PortOption = Annotated[int | None, Option(min=0, max=65535, help="By default 8050, or any free port if that is taken.")]
ENDPOINT_HELP = "An OpenAI-compatible URL, whose key is $AGMR_API_KEY; cmd:PROGRAM; or batch:FOLDER."
STORE = Path(DEFAULT_STORE)
_DEFAULTS = Settings()


def _option(panel: str, text: str, *names: str) -> Any:
    return Option(*names, help=text, rich_help_panel=panel)


@dataclass(frozen=True)
class ModelOptions:
    model: Annotated[str | None, _option("Model", f"A Hugging Face id or a folder. Default: {DEFAULT_MODEL}.")] = None
    device: Annotated[str | None, _option("Model", "cuda, mps or cpu. By default, the best there is.")] = None
    dtype: Annotated[str | None, _option("Model", "float32, bfloat16, float16 or int8; else by device.")] = None
    revision: Annotated[str | None, _option("Model", "A branch, tag or commit of a model on the hub.")] = None
    template_arg: Annotated[
        list[str] | None, _option("Model", "NAME=VALUE for the chat template, such as date=2026-01-01. Repeatable.")
    ] = None

    def lazy(self) -> "ModelSpec":
        from agmr.app.setup.models import ModelSpec

        arguments = named_values("--template-arg", self.template_arg)
        return ModelSpec(self.model or DEFAULT_MODEL, self.device, self.dtype, self.revision, arguments)


@dataclass(frozen=True)
class JudgeOptions:
    checks: Annotated[Path | None, _option("Judges", "A file of checks, in place of agmr-checks.yaml.")] = None
    endpoint: Annotated[str | None, _option("Judges", ENDPOINT_HELP)] = None
    endpoint_model: Annotated[str | None, _option("Judges", "The model's name at the endpoint.")] = None
    endpoint_option: Annotated[
        list[str] | None, _option("Judges", "NAME=VALUE for each request, or timeout=SECONDS. Repeatable.")
    ] = None

    def arguments(self) -> dict[str, Any]:
        values = dataclasses.asdict(self)
        return {"endpoint_options": named_values("--endpoint-option", values.pop("endpoint_option")), **values}


@dataclass(frozen=True)
class LoopOptions:
    heads: HeadsOption = None
    query: QueryOption = "action"
    form: Annotated[
        Literal["chat", "plain"] | None, _option("Agent", "Chat turns or one text. By default, the environment's.")
    ] = None
    decoding: Annotated[
        Literal["choice", "free"],
        _option("Agent", "Choose among the valid actions, or write a thought and any action."),
    ] = "choice"
    thought_tokens: Annotated[int, _option("Agent", "The longest thought in free decoding. 0 writes none.")] = (
        _DEFAULTS.thought_tokens
    )
    env_option: Annotated[list[str] | None, _option("Agent", "NAME=VALUE for the environment. Repeatable.")] = None
    seed_memory: Annotated[bool, _option("Memory", "Start from training tasks' gold paths, or from nothing.")] = True
    embedder: Annotated[str, _option("Memory", "The sentence-transformers model to use.")] = DEFAULT_EMBEDDER
    min_similarity: Annotated[
        float | None, _option("Memory", "Below this cosine, run with no memory. By default the environment's, or 0.6.")
    ] = None
    reflector: Annotated[str, _option("Refinement", "local, llm or my_pkg:Mine. With --endpoint, llm.")] = ""
    refiner: Annotated[str, _option("Refinement", "local, llm or my_pkg:Mine. With --endpoint, llm.")] = ""
    retries: Annotated[int, _option("Refinement", "Re-runs that a failed episode may spend.")] = _DEFAULTS.retries
    gate: Annotated[
        Literal["paper", "strict", "gain"],
        _option("Refinement", "paper commits only a success; strict also re-runs two neighbouring tasks."),
    ] = _DEFAULTS.gate
    confirm: Annotated[bool, _option("Refinement", "Ablate each finding, and skip those contradicted.")] = False
    endpoint: Annotated[str | None, _option("Refinement", ENDPOINT_HELP)] = None
    endpoint_model: Annotated[str | None, _option("Refinement", "The model's name at the endpoint.")] = None
    endpoint_timeout: Annotated[float, _option("Refinement", "Seconds to wait.")] = _DEFAULTS.endpoint_timeout
    batch: Annotated[
        int | None, _option("Scale", "Episodes that a model plays at once. By default 8, or 1 in your own environment.")
    ] = None
    agent_endpoint: Annotated[
        str | None, _option("Scale", "The URL of a llama.cpp or vLLM server with the same weights, to play on.")
    ] = None
    workers: Annotated[int | None, _option("Scale", "Ray workers, each with a copy of the model.")] = None
    ray: Annotated[str | None, _option("Scale", "The address of a Ray cluster to join, or auto.")] = None
    gpus_per_worker: Annotated[float | None, _option("Scale", "Such as 2 or 0.5. By default, an equal share.")] = None

    def settings(self) -> Settings:
        values = dataclasses.asdict(self)
        return Settings(env_options=named_values("--env-option", values.pop("env_option")), **values)


def named_values(flag: str, options: list[str] | None) -> dict[str, Any]:
    return dict(_name_and_value(flag, option) for option in options or ())


def _name_and_value(flag: str, option: str) -> tuple[str, Any]:
    name, equals, text = option.partition("=")
    if not equals:
        raise InputError(f"cannot read {flag} {option!r}: write NAME=VALUE")
    try:
        value = json.loads(text.lower() if text.lower() in ("true", "false") else text)
    except ValueError:
        value = text
    return name.replace("-", "_"), value


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take a dataclass of options: Typer sees its fields, and the command gets the instance."""
    parameters = inspect.signature(command).parameters
    groups = {
        name: p.annotation
        for name, p in parameters.items()
        if p.annotation in (ModelOptions, LoopOptions, JudgeOptions)
    }

    @functools.wraps(command)
    def wrapper(**values: Any) -> None:
        made = {
            name: group(**{f.name: values.pop(f.name) for f in dataclasses.fields(group)})
            for name, group in groups.items()
        }
        command(**values, **made)

    flat = [p for name, p in parameters.items() if name not in groups]
    flat += [p for group in groups.values() for p in inspect.signature(group).parameters.values()]
    wrapper.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flat])  # type: ignore[attr-defined]
    wrapper.__annotations__ = {p.name: p.annotation for p in flat}
    return wrapper
