"""Move a memory between the store and a file."""

import json
import re
from dataclasses import asdict, replace
from pathlib import Path

from agmr.app.setup.outputs import write_output
from agmr.app.setup.settings import DEFAULT_STORE, PathLike
from agmr.cache.store import Store, as_store
from agmr.interp.context.trajectory import with_observation
from agmr.interp.errors import InputError
from agmr.interp.importers.files import read_text
from agmr.interp.importers.markdown import heading_lines
from agmr.interp.importers.memories import cut, memory_text, to_segments
from agmr.interp.importers.text import json_values
from agmr.interp.importers.validation import validated
from agmr.interp.records import Memory
from agmr.interp.secrets import masked


def import_memory(
    file: PathLike, *, name: str | None = None, task: str | None = None, store: PathLike | Store = DEFAULT_STORE
) -> Memory:
    """Store a file as a memory's new version: any memory that `analyze` reads, or the JSON of `export_memory`."""
    path, memories = Path(file), as_store(store).memories
    text = read_text(path)
    memory = _exported(text, path) or _segmented(memory_text(text, str(path)), path)
    memory = replace(memory, name=name or memory.name)
    if task is None and not memory.task and memory.name in memories.names():
        task = memories.get(memory.name).task  # a Markdown file does not say what it is for
    memory = replace(memory, task=memory.task if task is None else task)
    ids = [segment.id for segment in memory.segments]
    if not ids or len(set(ids)) < len(ids) or not all(s.id and s.text.strip() for s in memory.segments):
        raise InputError(f"{path}: a memory needs at least one segment, each with text and an id of its own")
    memories.put(memory, f"imported from {path.name}")
    return memory


def export_memory(
    name: str, output: PathLike | None = None, *, version: str | None = None, store: PathLike | Store = DEFAULT_STORE
) -> str:
    """The memory as JSON, or as Markdown for an `output` that ends in .md. It is written to `output` if given."""
    memory = as_store(store).memories.get(name, version)
    markdown = output is not None and Path(output).suffix.lower() in (".md", ".txt")
    text = memory_document(memory, markdown)
    if output is not None:
        write_output(output, text.encode())
    return text


def memory_document(memory: Memory, markdown: bool) -> str:
    memory = masked(memory)
    return _markdown(memory) if markdown else json.dumps(asdict(memory), indent=2, ensure_ascii=False) + "\n"


def _exported(text: str, path: Path) -> Memory | None:
    values = json_values(text, str(path)) if path.suffix.lower() == ".json" or text.lstrip().startswith("{") else []
    if len(values) != 1 or not isinstance(values[0][1], dict) or "segments" not in values[0][1]:
        return None
    memory: Memory = validated(Memory, values[0][1], str(path))
    return memory


def _segmented(text: str, path: Path) -> Memory:
    segments = (
        replace(s, observation=s.observation.removeprefix("Observation:").strip())
        for s in to_segments(text, cut(text), path.name)
    )
    return Memory(re.sub(r"[^A-Za-z0-9_.-]+", "-", path.stem).strip("-.") or "memory", "", tuple(segments))


def _markdown(memory: Memory) -> str:
    blocks, above = [], ""
    for segment in memory.segments:
        blocks += [*heading_lines(segment.heading, above), with_observation(segment)]
        above = segment.heading
    return "\n\n".join(blocks) + "\n"
