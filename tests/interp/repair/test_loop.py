"""The loop's logic, on a scripted model."""

from dataclasses import replace

import pytest
from helpers import ScriptedModel, scripted_refine, scripted_settings

import agmr
from agmr import Edit, Feedback, Task
from agmr.app.results.trials import Trial
from agmr.interp.context.trajectory import action_of, from_episode, replayed
from agmr.interp.envs.runbook.env import Runbook
from agmr.interp.envs.runbook.faults import PATTERN_OF
from agmr.interp.errors import EnvError, InputError, StoreError
from agmr.interp.repair.refiner import LocalRefiner
from agmr.interp.repair.reflector import LocalReflector


class Spoiler(LocalRefiner):
    """Proposes edits that cannot work."""

    def propose(self, analysis, finding, attempt):
        step = next(s for s in analysis.episode.memory.segments if action_of(s))
        return [Edit("correct", step.id, f"Nothing to see, take {attempt}.")]


class Door:
    """A user's environment, whose first option is the right one."""

    name, instructions, max_steps = "door", "Open the door.", 3

    def tasks(self, split, count):
        return [Task(f"{split}/{n}", f"Open door {n}.") for n in range(count)]

    def reset(self, task):
        return Feedback("A door.", options=("open it", "shut it"))

    def step(self, action):
        return Feedback("You open it.", reward=1, done=True, progress=1)

    def close(self):
        pass


def test_every_planted_fault_is_named_repaired_and_committed(tmp_path):
    env, refinement = Runbook(), scripted_refine(tmp_path)
    memories = agmr.open_store(tmp_path).memories
    for task, trial in zip(env.tasks("train", 5), (t for t in refinement.trials if t.committed), strict=True):
        planted = env.planted(task.family)
        assert trial.finding.pattern == PATTERN_OF[planted.fault]
        assert (*trial.finding.segments, trial.finding.before)[0] == planted.segment
        steps = [action for s in memories.get(trial.memory).segments if (action := action_of(s))]
        assert steps == [action_of(s) for s in env.gold_memory(task.family).segments]
        assert Trial.of(memories.log(trial.memory)[-1].verdict) == trial
    kinds = {edit.kind for trial in refinement.trials for edit in trial.edits}
    assert kinds == {"correct", "highlight", "guardrail", "prune", "add"}


def test_a_failure_gets_its_retries_and_a_success_one_try(tmp_path):
    refinement = scripted_refine(tmp_path, refiner=Spoiler(), retries=2)
    assert [len(task.trials) for task in refinement.tasks] == [2, 2, 2, 1, 2]
    assert (refinement.commits, refinement.rollbacks) == (0, 9)
    memories = agmr.open_store(tmp_path).memories
    assert {len(memories.log(name)) for name in memories.names()} == {1}


def test_an_edit_that_gets_further_is_kept_under_the_next(tmp_path):
    class TwoFaults(Runbook):
        def seed_memories(self):
            return [agmr.apply_edits(self.gold_memory("server"), [Edit("prune", "s1"), Edit("prune", "s3")])]

    refinement = agmr.refine(TwoFaults(), model=ScriptedModel(), store=tmp_path, tasks=1, settings=scripted_settings())
    assert [(len(trial.edits), trial.committed) for trial in refinement.trials] == [(1, False), (2, True)]


def test_a_cold_start_stores_a_success_and_retrieves_it_next(tmp_path):
    first, second = agmr.refine(
        Door(), model=ScriptedModel(), store=tmp_path, tasks=2, settings=scripted_settings()
    ).tasks
    assert (first.memory, second.memory, second.stored) == ("", first.stored, "")
    assert [s.text for s in agmr.open_store(tmp_path).memories.get(first.stored).segments] == ["Action: open it"]


def test_a_cold_start_that_fails_stores_no_memory(tmp_path):
    refinement = scripted_refine(tmp_path, tasks=1, seed_memory=False)
    assert refinement.tasks[0].reward == 0
    assert agmr.open_store(tmp_path).memories.names() == []


def test_an_edit_whose_parent_moved_is_verified_again(tmp_path):
    memories = agmr.open_store(tmp_path).memories

    class Racing(LocalRefiner):
        def propose(self, analysis, finding, attempt):
            if len(memories.log((memory := analysis.episode.memory).name)) == 1:
                memories.put(agmr.apply_edits(memory, [Edit("add", "", "Note: mind the gap.")]), "by hand")
            return super().propose(analysis, finding, attempt)

    (trial,) = scripted_refine(tmp_path, tasks=1, refiner=Racing()).trials
    _, by_hand, committed = memories.log(trial.memory)
    assert trial.parent == committed.parent == by_hand.version
    assert agmr.open_store(tmp_path).get(trial.after).episode.memory.segments[-1].text == "Note: mind the gap."


def test_an_interrupted_run_resumes_with_nothing_lost_or_run_twice(tmp_path):
    class Interrupted(ScriptedModel):
        def choose(self, ids, options, sample=0):
            if self.episodes == 3:
                raise KeyboardInterrupt
            return super().choose(ids, options)

    def refine(model, store):
        return agmr.refine("runbook", model=model, store=store, tasks=5, settings=scripted_settings())

    whole = refine(ScriptedModel(), tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        refine(Interrupted(), tmp_path / "cut")
    assert len(agmr.open_store(tmp_path / "cut").episodes()) == 3
    resumed = ScriptedModel()
    assert refine(resumed, tmp_path / "cut") == whole
    assert resumed.episodes == len(agmr.open_store(tmp_path / "whole").episodes()) - 3


def test_one_run_cannot_go_on_twice_at_once(tmp_path):
    class Twice(LocalRefiner):
        def propose(self, analysis, finding, attempt):
            assert agmr.open_store(tmp_path).live_progress().message.startswith("Refining on server/")
            scripted_refine(tmp_path, refiner=self)

    with pytest.raises(StoreError, match="going on in another process"):
        scripted_refine(tmp_path, refiner=Twice())
    assert agmr.open_store(tmp_path).live_progress() is None


def test_eval_scores_frozen_memories_and_shows_no_held_out_task_to_the_reflector(tmp_path):
    seen = set()

    class Watching(LocalReflector):
        def reflect(self, episode):
            seen.add(episode.task)
            return super().reflect(episode)

    settings = scripted_settings(reflector=Watching())
    report = agmr.evaluate(
        "runbook", "traj,none,agmr", model=ScriptedModel(), store=tmp_path, tasks=10, train_tasks=10, settings=settings
    )
    assert seen == set(Runbook().tasks("train", 10))
    assert {name: score.reward for name, score in report.methods.items()} == {"traj": 20, "none": 0, "agmr": 100}
    traj, _, refined = report.methods.values()
    assert refined.gain == 80 and 0 < refined.gain_interval[0] < 80 < refined.gain_interval[1] <= 100
    for family in (name for name, fault in report.notes.items() if fault == "filler"):
        assert refined.families[family].memory_tokens < traj.families[family].memory_tokens
    assert agmr.open_store(tmp_path).check() == []


def test_run_uses_the_bank_that_refine_left_and_edits_nothing(tmp_path):
    def run():
        results = agmr.run("runbook", model=ScriptedModel(), store=tmp_path, tasks=1, settings=scripted_settings())
        return results[0].episode.reward

    assert run() == run() == 0
    scripted_refine(tmp_path, tasks=1)
    assert run() == 1


@pytest.mark.parametrize(
    ("changes", "error", "cause"),
    [
        ({"step": lambda self, action: 1 / 0}, EnvError, "door failed to take the action 'open it': ZeroDivisionError"),
        ({"tasks": lambda self, split, count: 1 / 0}, EnvError, "door failed to list its train tasks"),
        ({"step": lambda self, action: ("seen", 1, True)}, EnvError, "must return an agmr.Feedback"),
        ({"step": lambda self, action: Feedback("", 100)}, EnvError, "rewards run from 0 to 1"),
        ({"tasks": lambda self, split, count: [Task("a", "b")]}, EnvError, "in both its train and its test split"),
        ({"max_steps": property(lambda self: self.nothing)}, InputError, "lacks max_steps"),
    ],
)
def test_a_broken_environment_is_named(tmp_path, changes, error, cause):
    with pytest.raises(error, match=cause):
        agmr.evaluate(
            type("Broken", (Door,), changes)(), model=ScriptedModel(), store=tmp_path, settings=scripted_settings()
        )


def test_a_step_with_a_long_observation_is_compressed_and_not_pruned(tmp_path):
    result = agmr.open_store(tmp_path).get(scripted_refine(tmp_path, tasks=1).tasks[0].episode)
    memory = agmr.from_steps("m", "", [("look", "A room.\nIt has a long list of things.")])
    analysis = replace(result, episode=replace(result.episode, memory=memory))
    edits = LocalRefiner().propose(analysis, agmr.Finding("redundant", None, ("s0",), ""), 0)
    assert edits == [Edit("compress", "s0", "Action: look", "A room.")]


def test_real_retrieval_finds_each_familys_memory_and_starts_cold_otherwise(embedder):
    from agmr.interp.agent.retrieval import Retriever

    env, retriever = Runbook(), Retriever(embedder)
    memories = env.seed_memories()
    for task in env.tasks("dev", 30):
        assert retriever.retrieve(task, memories).name == task.family
        assert retriever.retrieve(task, [memory for memory in memories if memory.name != task.family]) is None


def test_a_memory_keeps_the_thoughts_of_its_episode():
    episode = replayed(
        "", agmr.Memory("", "", ()), Task("t", "Leave."), [("knock", "No."), ("open it", "Done."), ("go", "")]
    )
    turns = {2: "Thought: Knock.\nAction: knock", 4: "Thought: It is unlocked.\nAction: open it"}
    messages = tuple(
        replace(message, content=turns.get(n, message.content)) for n, message in enumerate(episode.messages)
    )
    steps = (replace(episode.steps[0], rejected=True), *episode.steps[1:])
    segments = from_episode("m", replace(episode, messages=messages, steps=steps)).segments
    assert [(s.text, action_of(s)) for s in segments] == [(turns[4], "open it"), ("Action: go", "go")]
