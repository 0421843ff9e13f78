"""The default refiner for trajectories: the pattern from thresholds on C, and the edit from the pattern."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from agmr.interp.context.edits import apply_edits
from agmr.interp.context.trajectory import ACTION, Route, RouteFinder, action_of, transfer
from agmr.interp.evidence.thresholds import Thresholds
from agmr.interp.patterns import classify
from agmr.interp.records import Analysis, Edit, EditKind, Episode, Finding, Memory, Reflection, Segment

_OUTLINE = "Order:"


@dataclass(frozen=True)
class LocalRefiner:
    thresholds: Thresholds = field(default_factory=Thresholds)
    routes: RouteFinder = field(default=lambda _: ())

    def diagnose(self, analysis: Analysis, reflection: Reflection) -> Finding | None:
        return classify(analysis, reflection, self.thresholds)

    def propose(self, analysis: Analysis, finding: Finding, attempt: int) -> list[Edit]:
        memory = analysis.episode.memory
        plans: dict[str, list[Edit]] = {}
        for plan in _plans(analysis.episode, finding, self.routes(analysis.episode)):
            changes = [edit for edit in plan if apply_edits(memory, [edit]).version != memory.version]
            if changes:
                changes += _outline_kept_true(apply_edits(memory, changes))
                plans.setdefault(apply_edits(memory, changes).version, changes)
        return list(plans.values())[attempt] if attempt < len(plans) else []


def _plans(episode: Episode, finding: Finding, ways: Sequence[Route]) -> Iterator[list[Edit]]:
    """The pattern's own edit first, then blunter ones."""
    memory = episode.memory
    segments = [memory.segments[memory.row(id_)] for id_ in finding.segments]
    if finding.pattern == "redundant":
        yield [_shrink(segment) for segment in segments]
    if not finding.wanted or finding.step is None:
        return
    if any(transfer(way.shortcut, memory.task, episode.task.description) == finding.wanted for way in ways):
        shortened = [edit for way in ways for edit in _cut_short(memory, way)]  # what fails on one route will on all
        yield _outlined(memory, shortened)
        yield shortened
    action, seen = _wanted_step(episode, finding)
    step = f"{ACTION} {action}"
    stressed = f"{step}\n(Do not skip this step.)"
    if finding.pattern == "absent":
        yield [Edit("add", finding.before, step, seen)]
        yield [Edit("add", finding.before, stressed, seen)]
        if finding.before:
            yield [Edit("correct", finding.before, step, seen)]
        return
    if not segments:
        return
    target = segments[-1]
    if action_of(target) == action:
        seen = target.observation
    # Salience cannot help a step that says the wrong thing.
    salient: EditKind = "highlight" if action_of(target) in ("", action) else "correct"
    if finding.pattern == "attended-but-wrong":
        yield [Edit("correct", target.id, step, seen)]
        if action_of(target) != action:
            yield [Edit("add", target.id, step, seen)]  # the segment may be right, but early
        yield [Edit("clarify", target.id, f"{step}\n(Use the names in your own task.)", seen)]
    elif finding.pattern == "missed":
        plain = Edit(salient, target.id, step, seen)
        yield [plain]
        yield _outlined(memory, [plain])
        if row := memory.row(target.id):
            # Attention moves on from the segment before, so that one must lead here.
            previous = memory.segments[row - 1]
            if action_of(previous):
                yield [Edit("clarify", previous.id, f"{previous.text}\n(Next: {action})"), plain]
            else:
                yield [Edit("prune", previous.id), plain]
        yield [Edit(salient, target.id, stressed, seen)]
    elif finding.pattern == "distracted":
        distractor = segments[0]
        lure = action_of(distractor) or transfer(
            episode.steps[finding.step].action, episode.task.description, memory.task
        )
        guardrail = Edit("guardrail", distractor.id, f"Warning: do not {lure}. Next, {action}.", "")
        yield [guardrail, Edit(salient, target.id, stressed, seen)]
        yield [Edit("prune", distractor.id), Edit(salient, target.id, step, seen)]
        yield [Edit("prune", distractor.id), Edit(salient, target.id, stressed, seen)]
    elif finding.pattern == "unreachable":
        yield [Edit("prune", target.id), Edit("add", "", step, seen)]  # the end of the memory is nearest the window


def _wanted_step(episode: Episode, finding: Finding) -> tuple[str, str]:
    """The wanted action, and what came of it if the agent took it later, in the words of the memory's own task."""
    later = episode.steps[finding.step :]
    seen = next((step.observation for step in later if step.action == finding.wanted and not step.rejected), "")
    action, seen = (transfer(text, episode.task.description, episode.memory.task) for text in (finding.wanted, seen))
    return action, seen


def _outline(memory: Memory) -> str:
    return f"{_OUTLINE} {', '.join(action.split()[0] for s in memory.segments if (action := action_of(s)))}."


def _outlined(memory: Memory, edits: list[Edit]) -> list[Edit]:
    """A model that skips a plain step seldom does so once it has read all the verbs in a row."""
    edited = apply_edits(memory, edits)
    if any(segment.text.startswith(_OUTLINE) for segment in edited.segments):
        return edits
    return [*edits, Edit("add", edited.segments[0].id, _outline(edited))]


def _outline_kept_true(memory: Memory) -> list[Edit]:
    stale = (s for s in memory.segments if s.text.startswith(_OUTLINE) and s.text != _outline(memory))
    return [Edit("correct", segment.id, _outline(memory)) for segment in stale]


def _cut_short(memory: Memory, route: Route) -> list[Edit]:
    *detours, last = route.segments
    # The observation gets the new verb too: a model finds its place in the memory by what came back.
    verb, old = route.shortcut.split()[0], memory.segments[memory.row(last)].observation
    seen = re.sub(r"^You \w+", lambda _: f"You {verb}", old)
    return [Edit("correct", last, f"{ACTION} {route.shortcut}", seen), *(Edit("prune", id_) for id_ in detours)]


def _shrink(segment: Segment) -> Edit:
    """A step with a long observation keeps its first line; anything else goes."""
    first, _, rest = segment.observation.partition("\n")
    return Edit("compress", segment.id, segment.text, first.strip()) if rest.strip() else Edit("prune", segment.id)
