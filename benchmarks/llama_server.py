"""A llama.cpp server with the weights of a Hugging Face model, for the benchmark and the tests.

conda-forge's llama.cpp has no converter, so this writes the GGUF itself. It knows SmolLM2's kind of model alone.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import httpx
import numpy as np

from agmr.interp.errors import EndpointError, InputError

_STARTING_SECONDS = 120


def find_llama_server() -> str | None:
    """$AGMR_LLAMA_SERVER, or the one that `make test` installs, or one on the path."""
    installed = Path(sys.prefix, "llama", "bin", "llama-server")
    return shutil.which(os.environ.get("AGMR_LLAMA_SERVER") or installed) or shutil.which("llama-server")


def write_gguf(hf: Any, tokenizer: Any, path: Path) -> Path:
    """Matrices are written as float16."""
    import gguf

    c, spec = hf.config, json.loads(tokenizer.backend_tokenizer.to_str())["model"]
    if c.model_type != "llama" or c.rope_parameters["rope_type"] != "default" or c.vocab_size != 49152:
        raise InputError("only SmolLM2 is converted here: make the GGUF with llama.cpp's converter, and give --gguf")
    writer, added = gguf.GGUFWriter(path, "llama"), tokenizer.added_tokens_decoder
    writer.add_block_count(c.num_hidden_layers)
    writer.add_context_length(c.max_position_embeddings)
    writer.add_embedding_length(c.hidden_size)
    writer.add_feed_forward_length(c.intermediate_size)
    writer.add_head_count(c.num_attention_heads)
    writer.add_head_count_kv(c.num_key_value_heads)
    writer.add_rope_freq_base(c.rope_parameters["rope_theta"])
    writer.add_layer_norm_rms_eps(c.rms_norm_eps)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(list(range(c.vocab_size))))
    kinds = gguf.TokenType
    writer.add_token_types([kinds.CONTROL if id_ in added else kinds.NORMAL for id_ in range(c.vocab_size)])
    writer.add_token_merges([" ".join(pair) for pair in spec["merges"]])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, c.num_hidden_layers)
    for name, parameter in hf.named_parameters():
        weights = parameter.detach().float().cpu().numpy()
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp rotates neighbours, and transformers halves
            weights = weights.reshape(-1, 2, c.head_dim // 2, c.hidden_size).swapaxes(1, 2).reshape(weights.shape)
        theirs = str(names.get_name(name, try_suffixes=(".weight",)))
        writer.add_tensor(theirs, weights.astype(np.float16 if weights.ndim > 1 else np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@contextmanager
def llama_server(gguf: Path, slots: int, context: int = 2048, threads: int = 1) -> Iterator[str]:
    """The URL of a server on loopback. Each of its `slots` holds `context` tokens."""
    if not (program := find_llama_server()):
        raise InputError("llama-server is not installed: run `make llama`, or name it in $AGMR_LLAMA_SERVER")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    options = {"model": gguf, "host": "127.0.0.1", "port": port, "parallel": slots, "ctx-size": slots * context}
    flags = [word for name, value in (options | {"threads": threads}).items() for word in (f"--{name}", str(value))]
    with TemporaryFile() as log, subprocess.Popen([program, *flags], stdout=log, stderr=log) as process:
        try:
            url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + _STARTING_SECONDS
            while not _is_ready(url):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise EndpointError(f"llama-server did not start: {log.read().decode(errors='replace')[-1000:]}")
                time.sleep(0.1)
            yield url
        finally:
            process.kill()


def _is_ready(url: str) -> bool:
    with suppress(httpx.HTTPError):
        return httpx.get(f"{url}/health", trust_env=False).is_success
    return False
