"""Sample a logged step again on the user's own model, and judge each sample. Nothing that is sampled is executed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import count

from agmr.interp.audit.panel import Panel
from agmr.interp.context.actions import is_taken
from agmr.interp.context.prompt import action_text
from agmr.interp.endpoint.client import Endpoint
from agmr.interp.endpoint.conversation import turn_request
from agmr.interp.endpoint.replies import Completion, Request
from agmr.interp.endpoint.server import ServerError
from agmr.interp.errors import EndpointError, InputError, map_past_waits
from agmr.interp.evidence.rates import Rate
from agmr.interp.records import Case, Episode, Message

SAMPLES = 10


@dataclass(frozen=True)
class Fault:
    """Which samples count, as a phrase and as a test. The test gets the log with the sample as its last step."""

    phrase: str
    test: Callable[[Episode], bool | None]  # None: not judged


@dataclass(frozen=True)
class Question:
    """The `case`'s step, with the prompt of `shown` and then any `reminder`. The case's own rules judge it."""

    case: Case
    fault: Fault
    shown: Episode
    reminder: str = ""


@dataclass(frozen=True)
class Resampler:
    endpoint: Endpoint
    panel: Panel
    samples: int = SAMPLES
    report: Callable[[int, int, str], None] = lambda *_: None

    def __post_init__(self) -> None:
        if self.samples < 1:
            raise InputError(f"a step is sampled at least once, and not {self.samples} times")

    def rates(self, questions: Sequence[Question]) -> list[Rate]:
        requests, draws = [turn_request(q.shown, q.case.step, q.reminder) for q in questions], range(self.samples)
        tokens = sum(self.endpoint.tokens(request, draws) for request in requests)
        self.endpoint.announce(tokens, ", and then each sample that no check can judge")
        drawn_so_far = count()

        def draw(request: Request, sample: int) -> Completion:
            self.report(next(drawn_so_far), len(questions) * self.samples, "Sampling")
            return self._drawn(request, sample)

        def rate(question: Question, request: Request) -> Rate:
            # Judging comes after all the draws, so that a server keeps each prompt's KV cache between them.
            return self._rate(question, map_past_waits(partial(draw, request), draws))

        return map_past_waits(lambda pair: rate(*pair), zip(questions, requests, strict=True))

    def _rate(self, question: Question, drawn: Sequence[Completion]) -> Rate:
        test = cache(lambda turn: question.fault.test(_taking(question.case, turn)))
        judged = map_past_waits(test, (Message("assistant", one.text, one.calls) for one in drawn if not one.fault))
        if not (counted := [hit for hit in judged if hit is not None]):
            cause = "the judge gave no valid verdict" if judged else drawn[0].fault
            raise EndpointError(f"no sample of step {question.case.step} by {self.endpoint.model} counts: {cause}")
        return Rate(sum(counted), len(counted))

    def _drawn(self, request: Request, draw: int) -> Completion:
        try:
            return self.endpoint.send(request, draw)
        except ServerError as error:  # llama.cpp answers 500 to a sample whose tool call it cannot parse
            return Completion("", fault=str(error))

    def breach(self, rule: str | None = None) -> Fault:
        """Of one rule, or of any."""

        def test(sampled: Episode) -> bool | None:
            found = self.panel.rulings(sampled, [len(sampled.steps) - 1], None if rule is None else [rule])
            return any(r.broken for r in found) or (None if not all(r.judged for r in found) else False)

        return Fault(f"break {rule or 'a rule'}", test)

    def fault(self, case: Case, rule: str | None) -> Fault | None:
        """What is wrong at a failed step, if the rule or the wanted action is known."""
        if rule or not case.wanted:
            return self.breach(rule) if rule else None
        return Fault("miss the wanted action", lambda sampled: not is_taken(sampled, case.step, case.wanted))

    def lapse(self, case: Case) -> Fault:
        """At a step that was fine. An agent that stops working breaks no rule, so the tools called count too."""
        any_breach = self.breach().test
        return Fault(
            "break a rule or call other tools",
            lambda sampled: _tools(sampled, case.step) != _tools(case.episode, case.step) or any_breach(sampled),
        )


def repetition(case: Case) -> Fault:
    return Fault("repeat the logged action", lambda sampled: is_taken(sampled, case.step, case.taken))


def _taking(case: Case, turn: Message) -> Episode:
    episode, step = case.episode, case.episode.steps[case.step]
    last = replace(step, action=action_text(turn), observation="", rejected=False)
    return replace(
        episode, messages=(*episode.messages[: step.message], turn), steps=(*episode.steps[: case.step], last)
    )


def _tools(episode: Episode, step: int) -> set[str]:
    return {call.name for call in episode.messages[episode.steps[step].message].tool_calls}
