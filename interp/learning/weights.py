"""A trained network as a safetensors file, which names its policy and the model that it was trained beside."""

import json
from dataclasses import asdict, dataclass

from safetensors import SafetensorError
from safetensors.numpy import load, save

from agmr.interp.errors import InputError
from agmr.interp.heads.names import format_heads
from agmr.interp.learning.network import Network
from agmr.interp.learning.trainers import Round
from agmr.interp.records import Head, ModelInfo, digest

_FORMAT = 1
_LENGTH = 8  # bytes, which give the length of a safetensors file's JSON header


@dataclass(frozen=True)
class Weights:
    """`heads` are those whose attention it reads, if it reads any."""

    network: Network
    policy: str
    model: str
    revision: str
    heads: tuple[Head, ...] = ()
    curve: tuple[Round, ...] = ()

    def require_fit(self, policy: str, network: Network, model: ModelInfo, heads: tuple[Head, ...], name: str) -> None:
        """Refuse weights that were trained for another policy than this one with its `network`, or another model."""
        if self.network.features != network.features:
            raise InputError(f"{name} holds weights of {self.policy}, which {policy} cannot use")
        if (self.model, self.revision) != (model.name, model.revision):
            raise InputError(
                f"{name} was trained beside {self.model} ({self.revision}), and this run's model is {model.name} "
                f"({model.revision}). Use that model, or leave the weights out to train new ones."
            )
        if self.heads != heads:
            raise InputError(f"{name} was trained on other heads: pass --heads {format_heads(self.heads)}")


def encode_weights(weights: Weights) -> bytes:
    about = {name: value for name, value in vars(weights).items() if name != "network"}
    about |= {"features": weights.network.features, "curve": list(map(asdict, weights.curve)), "format": _FORMAT}
    metadata = {"agmr": json.dumps(about), "checksum": digest(about, weights.network.key)}
    return save(dict(weights.network.weights), metadata)


def decode_weights(content: bytes, name: str) -> Weights:
    try:
        arrays = load(content)
        metadata = json.loads(content[_LENGTH:][: int.from_bytes(content[:_LENGTH], "little")])["__metadata__"]
        about = json.loads(metadata["agmr"])
        if about["format"] > _FORMAT:
            raise ValueError("a later agmr wrote it")
        network = Network(tuple(about["features"]), arrays)
        if metadata["checksum"] != digest(about, network.key):
            raise ValueError("its checksum does not match")
    except KeyError as error:
        raise InputError(f"{name} holds no policy's weights: it lacks {error}") from error
    except (SafetensorError, ValueError, TypeError) as error:
        raise InputError(f"cannot use the weights in {name}: {error}") from error
    heads, curve = tuple((a, b) for a, b in about["heads"]), tuple(Round(**point) for point in about["curve"])
    return Weights(network, about["policy"], about["model"], about["revision"], heads, curve)
