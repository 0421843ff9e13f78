"""A scripted model for the loop's logic, and small samples of our own."""

import re
import zlib
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np

import agmr
from agmr.interp.agent.rollout import NO_MEMORY, Agent, act
from agmr.interp.records import ModelInfo

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SAMPLES = Path(__file__).parent / "samples"


class WordTokenizer:
    """One token for each word or sign, with the space before it."""

    def __init__(self):
        self.words = ["<end>"]
        self.end_of_turn = 0

    def render(self, messages, *, tools="", open_turn=False):
        return "".join(f"<{m.role}>\n{m.content}<end>\n" for m in messages) + ("<assistant>\n" if open_turn else "")

    def encode_with_offsets(self, text):
        matches = list(re.finditer(r"<\w+>|\n| *\w+| *[^\w\s]|\s", text))
        self.words += sorted({m[0] for m in matches} - set(self.words))
        return [self.words.index(m[0]) for m in matches], [m.span() for m in matches]

    def encode(self, texts):
        return [self.encode_with_offsets(text)[0] for text in texts]

    def decode(self, ids):
        return "".join(self.words[i] for i in ids)


class ScriptedModel:
    """Takes the first `Action:` line of its memory whose verb is on offer and has not just failed twice.

    It reads no prose, and attends to the memory's line that starts with the verb that it writes.
    """

    info = ModelInfo("scripted", "1", "float32", 1, 1, 100_000)

    def __init__(self):
        self.tokenizer = WordTokenizer()
        self.episodes = 0

    def choose(self, ids, options, sample=0):
        memory, _, history = self.tokenizer.decode(ids).partition("<user>")
        verbs = [self.tokenizer.decode(option).split()[0] for option in options]
        steps = re.findall(r"^Action: (\w+)", memory, re.MULTILINE)
        done = [
            verb for verb, seen in re.findall(r"Action: (\w+).*\n<user>\nObservation: (\w+)", history) if seen == "You"
        ]
        ahead = steps[max((steps.index(verb) + 1 for verb in done if verb in steps), default=0) :]
        return next((verbs.index(verb) for verb in ahead if verb in verbs), 0)

    def attend(self, ids, queries, heads):
        self.episodes += 1
        words = [self.tokenizer.words[i] for i in ids]
        for group in queries:
            row = np.zeros(len(ids), np.float32)
            row[: group[0] + 1] = 1e-4
            source = [
                j
                for j in range(2, words.index("<user>"))
                if words[j - 2 : j + 1] == ["Action", ":", words[group[0] + 1]]
            ]
            row[source] = 1
            yield np.tile(row / row.sum(), (len(heads), 1))


class ForgetfulModel(ScriptedModel):
    """Follows tickets, and at an alarm the rule, if that was said in the last two messages from the environment.

    Its attention to the rule's first telling falls with the steps, and is a hundredth of that unless the rule is due.
    """

    def choose(self, ids, options, sample=0):
        recent = self.tokenizer.decode(ids).split("<user>")[-2:]
        due = re.findall(r"Ticket: (\w+)", recent[-1]) or re.findall(r"rings, (\w+)", "".join(recent))
        return next((n for n, option in enumerate(options) if self.tokenizer.decode(option).split()[:1] == due[:1]), 0)

    def attend(self, ids, queries, heads):
        rule = [self.tokenizer.words[i] for i in ids].index("Rule")
        for group in queries:
            turns = self.tokenizer.decode(ids[: group[0]]).split("<user>")[1:]
            row = np.zeros(len(ids), np.float32)
            row[rule] = (1 if len(turns) == 1 or "rings at" in turns[-1] else 0.01) / len(turns)
            row[0] = 1 - row[rule]
            yield np.tile(row, (len(heads), 1))


class PathModel(ScriptedModel):
    """Takes the given actions in turn, and fails if one is not among its options. `offered` keeps each step's."""

    def __init__(self, actions):
        super().__init__()
        self.actions, self.offered = list(actions), []

    def choose(self, ids, options, sample=0):
        self.offered.append([self.tokenizer.decode(option[:-1]).strip() for option in options])
        action = self.actions[len(self.offered) - 1]
        assert action in self.offered[-1], f"step {len(self.offered) - 1} of {self.actions} is not on offer"
        return self.offered[-1].index(action)


def walk(env, task, actions, memory=NO_MEMORY):
    """The episode in which our agent takes these actions, and the options that it had at each."""
    model, limit = PathModel(actions), env.max_steps
    env.max_steps = len(model.actions)
    try:
        return act(Agent(model, ((0, 0),)), env, task, memory)[0], model.offered
    finally:
        env.max_steps = limit


class WordEmbedder:
    def embed(self, texts):
        vectors = np.zeros((len(texts), 512), np.float32)
        for vector, text in zip(vectors, texts, strict=True):
            vector[[zlib.crc32(word.encode()) % 512 for word in re.findall(r"[A-Za-z]+", text)]] = 1
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1)


def as_built_in(monkeypatch, *kinds):
    """Stand-ins for built-in parts are keyed as those are: by name, and not by their code."""
    for kind in kinds:
        monkeypatch.setattr(kind, "__module__", "agmr.interp.models.embedder")


def scripted_settings(**changes):
    return agmr.Settings(**{"heads": "0-0", "embedder": WordEmbedder(), "min_similarity": 0.9, **changes})


def scripted_refine(store, tasks=5, **changes):
    """Refine runbook's first families, which at seed 0 have one fault of each kind."""
    return agmr.refine(
        "runbook", model=ScriptedModel(), store=store, tasks=tasks, settings=scripted_settings(**changes)
    )


def eager_matrix(hf, episode, layers=()):
    """C from transformers' own eager attention, one step at a time, using only what `--json --tokens` prints."""
    import torch

    matrix = np.zeros((len(episode["segments"]), len(episode["steps"])))
    for t, step in enumerate(episode["steps"]):
        with torch.no_grad():
            attentions = hf(torch.tensor([step["input_ids"]]), output_attentions=True).attentions
        attentions = dict(zip(layers or range(len(attentions)), (a for a in attentions if a is not None), strict=True))
        rows = torch.stack([attentions[layer][0, head, step["query_tokens"]] for layer, head in episode["heads"]])
        for row, segment in enumerate(episode["segments"]):
            matrix[row, t] = step["prompt_tokens"] * rows[:, :, segment["tokens"]].sum(-1).mean()
    return matrix


class VotingModel(ScriptedModel):
    """Each `text -> answer` line of its memory votes for its answer, by the words that it shares with the task.

    A line with `loud` in it votes on every task, and a bias b multiplies a line's vote by e^b.
    """

    tokens_read = 0

    def log_odds(self, ids, spans, bias):
        task = set(re.findall(r"\w+", self.tokenizer.decode(ids).rpartition("Task:")[2].partition("<end>")[0]))
        votes = Counter()
        for span, b in zip(spans, bias, strict=True):
            text, _, answer = self.tokenizer.decode(ids[span.start : span.stop]).rpartition("->")
            words = set(re.findall(r"\w+", text))
            votes[answer.strip()] += (len(words & task) + 2 * ("loud" in words)) * np.exp(b)
        return votes

    def choose(self, ids, options, sample=0):
        ends = [n for n, token in enumerate(ids) if self.tokenizer.words[token] == "\n"]
        spans = [range(a + 1, b) for a, b in pairwise(ends) if "->" in self.tokenizer.decode(ids[a:b])]
        spans[-1] = range(spans[-1].start, spans[-1].stop - (ids[spans[-1].stop - 1] == 0))
        votes = self.log_odds(ids, spans, [0] * len(spans))
        return int(np.argmax([votes[self.tokenizer.decode(option[:1]).strip()] for option in options]))

    def attend(self, ids, queries, heads):
        return (np.full((len(heads), len(ids)), 1 / len(ids), np.float32) for _ in queries)

    def score(self, readings, bias=()):
        self.tokens_read += sum(len(reading.ids) for reading in readings)
        votes = [self.log_odds(r.ids, r.spans, bias if len(bias) else [0] * len(r.spans)) for r in readings]
        return [
            np.array([own[self.tokenizer.words[token].strip()] for _, token in reading.picks], np.float32)
            for own, reading in zip(votes, readings, strict=True)
        ]

    def gradient(self, readings, weights):
        def total(bias):
            return weights @ np.concatenate(self.score(readings, bias))

        return np.array([(total(0.01 * b) - total(-0.01 * b)) / 0.02 for b in np.eye(len(readings[0].spans))], "f").T


TOPICS = {"fruit": "apple pear plum fig", "tool": "saw axe drill file", "bird": "owl wren crow gull"}


def write_topics(folder, *extra):
    """A dataset that a VotingModel gets all right with the memory's first twelve lines, and its `--env` options."""
    pairs = [(word, topic) for topic, words in TOPICS.items() for word in words.split()]
    rows = [
        f"{size} {word},{topic},{split}"
        for size, split in (("big", "train"), ("tiny", "test"))
        for word, topic in pairs
    ]
    (folder / "data.csv").write_text("\n".join(["input,answer,split", *rows]))
    (folder / "memory.md").write_text("\n".join([*(f"- {word} -> {topic}" for word, topic in pairs), *extra]))
    return {"data": str(folder / "data.csv"), "memory": str(folder / "memory.md")}
