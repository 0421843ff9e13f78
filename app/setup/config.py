"""Check a run's settings, as an object or as a YAML file. A file's keys are the options of `agmr eval`."""

from dataclasses import fields
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, get_type_hints

import yaml
from pydantic import AfterValidator, BaseModel, NonNegativeInt, PositiveInt, create_model

from agmr.app.setup.endpoints import make_endpoint
from agmr.app.setup.models import ModelSpec
from agmr.app.setup.settings import DEFAULT_MODEL, PathLike, Settings
from agmr.interp.errors import InputError
from agmr.interp.importers.files import read_text
from agmr.interp.importers.validation import validated

_SHIPPED = Path(__file__).with_name("configs")


def _whole_or_fraction(gpus: float) -> float:
    if not (0 <= gpus < 1 or (gpus >= 1 and gpus % 1 == 0)):
        raise ValueError(f"give a whole number or a fraction of one GPU, not {gpus:g}")
    return gpus


_BOUNDED = {
    **dict.fromkeys(("batch", "workers", "budget", "max_memory_tokens"), PositiveInt | None),
    "thought_tokens": NonNegativeInt,
    "gpus_per_worker": Annotated[float, AfterValidator(_whole_or_fraction)] | None,
}
# In a file, a part of the loop can only be named, and heads are written as on the command line.
_SETTINGS = get_type_hints(Settings, localns=dict.fromkeys(("Embedder", "Reflector", "Refiner"), str)) | {"heads": str}


class _ConfigFile(BaseModel):
    env: str = ""
    methods: str | list[str] = ""
    model: str = ""
    device: str = ""
    dtype: str = ""
    revision: str = ""
    template_args: dict[str, Any] = {}
    tasks: PositiveInt = 1
    train_tasks: PositiveInt = 1
    seed: int = 0
    split: Literal["dev", "test"] = "test"


_FIELDS: dict[str, Any] = {name: (kind, None) for name, kind in (_SETTINGS | _BOUNDED).items()}
_Config = create_model("Config", __base__=_ConfigFile, **_FIELDS)  # only what a file sets is used, never a default


def check_settings(settings: Settings) -> None:
    """Refuse what a file could not set either. No value is converted, since the values name the run."""
    validated(_Config, {name: vars(settings)[name] for name in ("form", "decoding", "gate", *_BOUNDED)}, "the settings")
    if "llm" in (settings.reflector, settings.refiner):
        make_endpoint(settings, None)  # a missing or wrong one is refused before a model loads


def read_config(path: PathLike) -> dict[str, Any]:
    """A config file, or one of the paper's by name, as arguments: `agmr.evaluate(**agmr.read_config(path))`."""
    values = config_values(Path(path))
    how = {field.name: values.pop(field.name) for field in fields(ModelSpec) if field.name in values}
    model = ModelSpec(values.pop("model", DEFAULT_MODEL), **how)
    settings = Settings(**{field.name: values.pop(field.name) for field in fields(Settings) if field.name in values})
    return values | {"model": model, "settings": settings}


def config_values(path: Path) -> dict[str, Any]:
    """The file's values, checked, by the names of the options. `-` and `_` are the same in a name."""
    path = path if path.exists() else {shipped.stem: shipped for shipped in _SHIPPED.iterdir()}.get(str(path), path)
    given = {name: value for name, value in _named(_load(path)).items() if value is not None}
    for name in given.keys() - _Config.model_fields.keys():
        near = "".join(f" Did you mean {match}?" for match in get_close_matches(name, _Config.model_fields, 1))
        raise InputError(f"{path}: there is no setting {name!r}.{near}")
    values: dict[str, Any] = validated(_Config, given, str(path)).model_dump(exclude_unset=True)
    if isinstance(values.get("methods"), list):
        values["methods"] = ",".join(values["methods"])
    return values | {name: _named(values.get(name, {})) for name in ("env_options", "policy_options")}


def _load(path: Path) -> dict[Any, Any]:
    text = read_text(path).rstrip("\x1a")
    try:
        document, loaded = yaml.compose(text, yaml.SafeLoader), yaml.safe_load(text)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f", line {mark.line + 1}" if mark else ""
        raise InputError(f"{path}{place}: bad YAML: {getattr(error, 'problem', None) or error}") from error
    if document is None or not isinstance(loaded, dict):
        raise InputError(f"{path}: a config is lines of `name: value`, such as `env: runbook`")
    names = [str(key.value).replace("-", "_") for key, _ in document.value]
    if twice := [name for name in names if names.count(name) > 1]:  # YAML would keep the last, silently
        raise InputError(f"{path}: {twice[0]} is set twice")
    return loaded


def _named(values: dict[Any, Any]) -> dict[str, Any]:
    return {str(name).replace("-", "_"): value for name, value in values.items()}
