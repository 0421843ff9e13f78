"""`gepa`: the published GEPA optimizer (Agrawal et al., 2025), on the same cases and budget as the guided search."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from agmr.interp.context.prompt import open_prompt
from agmr.interp.context.trajectory import with_observation
from agmr.interp.importers.memories import cut, to_segments
from agmr.interp.protocols import Steerable
from agmr.interp.records import Case, Episode, Memory, Message, Segment, digest
from agmr.interp.repair.checks import Checker, Journal
from agmr.interp.repair.search import DEFAULT_CHECKS
from agmr.interp.repair.wording import situation

_MINIBATCH = 6
_ADVICE_TOKENS = 96


@dataclass
class Gepa:
    """With `reflect`, a language model's completion, GEPA rewrites the whole memory.

    Without it the agent's own model reflects, and its tokens count against the budget. A small model cannot write a
    memory out again, so GEPA then evolves advice that stands after the memory.
    """

    model: Steerable
    place: Callable[[Episode, Memory], Episode]
    journal: Journal
    budget: int | None = None
    reflect: Callable[[str], str] | None = None
    propose_new_texts = None  # GEPA then uses its own proposer

    def repair(self, cases: Sequence[Case]) -> Memory:
        from gepa.api import optimize

        self._cases, self._memory, self._spent = cases, cases[0].episode.memory, 0
        self._failure: Exception | None = None
        cost = Checker(self.model, cases, self.place, self.journal).cost(self._memory)
        budget, numbers = self.budget or DEFAULT_CHECKS * cost, list(range(len(cases)))
        text = "\n".join(map(with_observation, self._memory.segments)) if self.reflect else ""
        how: dict[str, Any] = {"adapter": self, "reflection_lm": self._reflection, "logger": self}
        result = optimize(
            {"text": text}, numbers, reflection_minibatch_size=min(_MINIBATCH, len(cases)),
            stop_callbacks=lambda _: bool(self._failure) or self._spent >= budget, **how,
        )  # fmt: skip
        if self._failure:
            raise self._failure
        return self._written(result.candidates[result.best_idx]) if result.best_idx else self._memory

    def evaluate(self, batch: list[int], candidate: Mapping[str, str], capture_traces: bool = False) -> Any:
        from gepa.core.adapter import EvaluationBatch

        whole = len(batch) == len(self._cases) and batch == sorted(batch)
        checker = Checker(self.model, [self._cases[n] for n in batch], self.place, self.journal, "" if whole else batch)
        check = checker.check(self._written(candidate))
        self._spent += check.cost
        scores = [float(n not in check.failures()) for n in range(len(batch))]
        return EvaluationBatch(
            [case.taken for case in check.cases], scores, list(check.cases) if capture_traces else None
        )

    def make_reflective_dataset(self, candidate: Mapping[str, str], batch: Any, components: list[str]) -> Any:
        def record(case: Case, score: float) -> dict[str, str]:
            feedback = "Right." if score else f"Wrong. The right action is: {case.wanted}"
            return {"Inputs": situation(case), "Generated Outputs": case.taken, "Feedback": feedback}

        return {"text": list(map(record, batch.trajectories, batch.scores))}

    def log(self, message: str) -> None:
        """GEPA would print its every step among our results."""

    def _reflection(self, prompt: str) -> str:
        """GEPA passes over an error here, and would end with the memory unedited, as if that were its result."""
        try:
            return self._reflected(prompt)
        except Exception as error:
            self._failure = error
            raise

    def _reflected(self, prompt: str) -> str:
        if reflect := self.reflect:
            return str(self.journal.recall(digest("reflection", prompt), lambda: reflect(prompt)))
        ids = open_prompt(self.model.tokenizer, [Message("user", prompt)], lead="```\n").ids
        written = self.journal.recall(
            digest("advice", ids), lambda: self.model.generate(ids, max_tokens=_ADVICE_TOKENS, stop="```")
        )
        self._spent += len(ids) + len(written)
        return f"```\n{self.model.tokenizer.decode(written).partition('```')[0]}\n```"

    def _written(self, candidate: Mapping[str, str]) -> Memory:
        text = candidate["text"].strip()
        if self.reflect and text:
            return replace(self._memory, segments=tuple(to_segments(text, cut(text), "written by gepa")))
        advice = [Segment("advice", text, source="written by gepa")] if text else []
        return replace(self._memory, segments=(*self._memory.segments, *advice))
