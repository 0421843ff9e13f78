import json

import pytest
from helpers import VotingModel, scripted_settings, write_topics

import agmr
from agmr.interp.envs.dataset import Dataset
from agmr.interp.errors import EnvError, InputError
from agmr.interp.importers.labelled import read_labelled
from benchmarks.banking import write_task

CLEAN = 'input,answer\n"Lost, or stolen?",card\n"Two\nlines",1\n'


@pytest.mark.parametrize(
    "text",
    [
        'Tickets\n\n Answer ;note;INPUT\ncard;;Lost, or stolen?\n;;\n1;x;"Two\nlines"',
        'input\tanswer\t\nLost, or stolen?\tcard \t\ninput\tanswer\t\n"Two\nlines"\t1\t\n',
        '{"Input": "Lost, or stolen?", "answer": "card"}\n\n{"input": "Two\\nlines", "answer": 1, "split": null}',
    ],
)
def test_a_table_as_people_save_it_reads_like_the_clean_one(text):
    assert read_labelled(text, "t") == read_labelled(CLEAN, "t")
    assert [(row.input, row.answer) for row in read_labelled(text, "t")] == [
        ("Lost, or stolen?", "card"),
        ("Two\nlines", "1"),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("text,category\na,b", "needs a header with the columns input and answer; its first line is 'text,category'"),
        (json.dumps({"input": "a"}), "line 1: no field 'answer'"),
        ("input,answer\na,x\nb, \n", "line 3: the answer is empty"),
        ("input,answer\na,x\nb,X", "every answer is 'x'"),
        ("input,answer\n", "it has no rows"),
        ("input,answer\na, b,x\nc,y", "line 2: more cells than the header"),
        ("input,answer,split\na,x,train\nb,y,", "line 3: this row has no split"),
        ("input,answer,split\na,x,exam\nb,y,test", "line 2: unknown split 'exam'"),
    ],
)
def test_a_bad_table_is_refused_with_its_place(cli, tmp_path, text, cause):
    options = write_topics(tmp_path)
    (tmp_path / "data.csv").write_text(text)
    code, _, error = cli("eval", "--env", "dataset", *(f"--env-option={k}={v}" for k, v in options.items()))
    assert code == 2 and cause in error and "data.csv" in error


def test_rows_with_one_input_share_a_split_and_only_training_answers_are_told(tmp_path):
    options = write_topics(tmp_path)
    (tmp_path / "data.csv").write_text("input,answer\n" + "".join(f"q{n % 20},{n % 2}\n" for n in range(60)))
    env = Dataset(**options)
    inputs = [{task.description for task in env.tasks(split, 99)} for split in ("train", "dev", "test")]
    assert list(map(len, inputs)) == [10, 4, 6] and len(set().union(*inputs)) == 20
    assert env.name != Dataset(**options, seed=1).name != Dataset(**options, instructions="Other.").name
    with pytest.raises(EnvError, match="held out"):
        env.answer(env.tasks("test", 1)[0])
    (tmp_path / "memory.md").write_text("")
    with pytest.raises(InputError, match="no text"):
        Dataset(**options)


def test_a_failed_training_row_is_diagnosed_with_its_label(tmp_path):
    settings = scripted_settings(env_options=write_topics(tmp_path, "- loud date -> fruit"), min_similarity=None)
    results = agmr.run("dataset", model=VotingModel(), store=tmp_path, tasks=12, settings=settings)
    assert sorted(r.findings[0].wanted for r in results if not r.episode.success) == ["bird"] * 4 + ["tool"] * 4


@pytest.mark.parametrize(("kind", "lines", "answers"), [("cases", 40, 8), ("rulebook", 24, 3)])
def test_the_banking_tasks_keep_their_splits_and_memory_apart(data, tmp_path, kind, lines, answers):
    env = Dataset(**write_task(kind, 0, data / "labelled", tmp_path))
    (memory,), splits = env.seed_memories(), [env.tasks(split, 99) for split in ("train", "dev", "test")]
    assert list(map(len, splits)) == [48, 72, 72] and len(memory.segments) == lines
    assert len(env.reset(splits[0][0]).options) == answers
    seen = {segment.text[2:].partition(" -> ")[0] for segment in memory.segments} | {t.description for t in splits[0]}
    assert not seen & {task.description for task in splits[2]}
