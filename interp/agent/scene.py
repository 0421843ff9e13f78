"""An episode under way, as a companion of the agent sees and changes it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Protocol

from agmr.interp.context.prompt import open_prompt, visible
from agmr.interp.context.trajectory import ACTION
from agmr.interp.protocols import Model
from agmr.interp.records import Feedback, Head, Memory, Message, Placement, Segment, Step, Task


@dataclass(frozen=True)
class Scene:
    """The last message is the one that the agent will answer. It will not see the `dropped` ones."""

    model: Model
    heads: tuple[Head, ...]
    memory: Memory
    messages: tuple[Message, ...]
    placements: tuple[Placement, ...]
    options: tuple[str, ...] = ()
    steps: tuple[Step, ...] = ()
    dropped: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def erred(self) -> bool:
        return bool(self.steps) and self.steps[-1].rejected

    def after(self, turn: str, action: str, feedback: Feedback) -> Scene:
        """With the agent's turn, and what came of it."""
        outcome = (feedback.observation, feedback.rejected, feedback.progress)
        step = Step(len(self.messages), action, *outcome, self.options, self.dropped)
        exchange = (Message("assistant", turn), Message("user", f"Observation: {feedback.observation}"))
        return replace(self, messages=(*self.messages, *exchange), steps=(*self.steps, step))

    def told(self, segment: Segment, lead: str = "") -> Scene:
        """With a new segment of memory at the end of the last message."""
        *earlier, last = self.messages
        content = f"{last.content}\n{lead}{segment.text.strip()}"
        told = replace(self, messages=(*earlier, replace(last, content=content)))
        return told._placed(segment, len(earlier), len(content) - len(segment.text.strip()), len(content))

    def tracking(self, id_: str, text: str) -> tuple[Scene, str]:
        """With a row in C for the place where `text` was last said, and that row's id, if it was said."""
        said = ((n, m.content.rfind(text)) for n, m in enumerate(self.messages) if m.role != "assistant")
        message, start = max(((n, start) for n, start in said if start >= 0), default=(0, -1))
        if start < 0:
            return self, ""
        for p in self.placements:
            if p.message == message and p.start < start + len(text) and start < p.tail:
                return self, p.segment
        return self._placed(Segment(id_, text, source=f"message {message}"), message, start, start + len(text)), id_

    def attention(self, segments: Mapping[str, str]) -> dict[str, float]:
        """The heads' mean attention to each segment, by its key, as the agent is about to write its action."""
        if not segments:
            return {}
        prompt = open_prompt(self.model.tokenizer, *visible(self.messages, self.placements, self.dropped), ACTION)
        (rows,) = self.model.attend(prompt.ids, [prompt.queries("last")], self.heads)
        spans = {key: prompt.segments.get(id_, range(0)) for key, id_ in segments.items()}
        return {key: float(rows[:, span.start : span.stop].sum(axis=1).mean()) for key, span in spans.items()}

    def _placed(self, segment: Segment, message: int, start: int, end: int) -> Scene:
        memory = replace(self.memory, segments=(*self.memory.segments, segment))
        return replace(
            self, memory=memory, placements=(*self.placements, Placement(segment.id, message, start, end, end))
        )


Watcher = Callable[[Scene], Scene]


class Companion(Protocol):
    """Runs beside the agent. Its `key` stands for all that decides what it does."""

    @property
    def key(self) -> str: ...

    def start(self, task: Task) -> Watcher: ...
