"""Writing, managing and reading a library."""

import json
from dataclasses import dataclass, replace

import pytest
from helpers import ScriptedModel, WordEmbedder, scripted_settings
from hypothesis import given
from hypothesis import strategies as st

import agmr
from agmr import Entry, Library, Request
from agmr.app.setup.policies import POLICIES, make_system
from agmr.interp.envs.runbook.env import Runbook
from agmr.interp.envs.runbook.families import TUNING_FAMILIES
from agmr.interp.errors import InputError
from agmr.interp.policies.entries import episodic, from_memory, to_memory
from agmr.interp.policies.files import read_entries, write_entries


def system(names, **options):
    return make_system(names, options, {"count_tokens": lambda: lambda text: len(text.split())})


def managed(names, entries, **options):
    return list(system(names, **options).policies[names].manage(Library(entries)))


def job(unit, *verbs, family="pump"):
    steps = [(f"{verb} {family} {unit}", "Done.") for verb in verbs]
    return episodic(agmr.from_steps("", f"Mend {family} {unit}.", steps), family)


def facts(*texts, **fields):
    return [Entry(f"f{n}", text, **fields) for n, text in enumerate(texts)]


def test_the_gate_keeps_what_went_well_and_is_new():
    library, gated = Library([job(1, "vent", "flush")]), system("gate")
    novel, half_done = (
        job(2, "seal", "stamp", family="parcel"),
        replace(job(3, "thaw", family="sample"), importance=0.4),
    )
    assert gated.written(job(1, "flush", "vent"), library) is library
    assert gated.written(replace(novel, importance=0.2), library) is library
    assert 0.3 < gated.written(novel, library).entries[-1].importance < 1
    assert len(system("gate", min_importance=0.1).written(half_done, library).entries) == 2
    assert system("merge").written(half_done, library) is library  # with no gate, only successes


@pytest.mark.parametrize(("by", "gone"), [("recency", "old"), ("importance", "trivial"), ("utilization", "unread")])
def test_eviction_keeps_the_budget_and_the_rules(by, gone):
    entries = [
        Entry("rule", "a b", "procedural", used=0, importance=0),
        Entry("old", "a b", used=1, importance=0.9, utilization=0.5),
        Entry("trivial", "a b", used=2, importance=0.1),
        Entry("unread", "a b", used=3, importance=0.9, utilization=0.01, conflicts=("old",)),
    ]
    kept = managed(f"evict-{by}", entries, budget=7)
    assert {e.id for e in entries} - {e.id for e in kept} == {gone} and not any(gone in e.conflicts for e in kept)
    assert managed(f"evict-{by}", entries, budget=8) == entries
    with pytest.raises(InputError, match="procedural entries alone have 2 tokens"):
        managed(f"evict-{by}", entries, budget=1)


@pytest.mark.parametrize(("budget", "kept"), [(2, ""), (8, "13"), (11, "123"), (14, "0123")])
def test_every_ending_keeps_its_most_typical_entry_before_any_keeps_a_second(budget, kept):
    cases = facts("big apple fruit", "red apple fruit", "red red fruit", "old saw tool")
    library = Library([Entry("rule", "a b", "procedural"), *cases], WordEmbedder())
    rule, *left = system("evict-typical", budget=budget).policies["evict-typical"].manage(library)
    assert rule.id == "rule" and "".join(entry.id[1] for entry in left) == kept


def test_merging_joins_only_what_says_the_same():
    said = facts("The port is 80.", "- the PORT is 80", "The port is 81.", "The port is not 80.", "x < y", "x > y")
    jobs = [job(1, "vent", "flush"), replace(job(2, "vent", "flush"), used=9), job(3, "flush", "vent")]
    kept = managed("merge", [*said, *jobs])
    assert [e.id for e in kept] == ["f0", "f2", "f3", "f4", "f5", jobs[0].id, jobs[2].id] and kept[5].used == 9


def test_contradictions_are_flagged_and_kept():
    said = facts(
        "Always run the linter first.", "Never run the linter first.", "Use port 80.", "Use port 81.", "Be kind."
    )
    jobs = [job(1, "vent", "flush"), job(2, "flush", "vent"), job(1, "seal", family="parcel")]
    found = [entry.conflicts for entry in managed("contradictions", [*said, *jobs])]
    assert found == [("f1",), ("f0",), ("f3",), ("f2",), (), (jobs[1].id,), (jobs[0].id,), ()]


def test_a_summary_links_to_its_sources_and_takes_in_later_ones():
    jobs = [job(1, "vent", "flush"), job(2, "vent", "paint", "flush")]
    assert managed("consolidate", jobs[:1]) == jobs[:1]
    *sources, summary = entries = managed("consolidate", jobs)
    assert summary.actions == ["vent pump 2", "flush pump 2"] and "Done" not in summary.text
    assert summary.sources == tuple(e.id for e in sources if e.archived) and managed("consolidate", entries) == entries
    (again,) = Library(managed("consolidate", [*entries, job(3, "vent", "paint", "flush")])).active
    assert len(again.sources) == len(again.actions) == 3
    assert managed("evict-recency", entries, budget=1) == []


def test_readers_differ_and_rules_are_always_read():
    entries = [
        replace(job(1, "vent"), about="Overhaul the impeller."),
        replace(job(2, "seal", family="parcel"), about="Mend pump"),
        Entry("fact", "A pump has a red valve.", tags={"site": "north"}),
        Entry("other", "Lunch: noon."),
        Entry("rule", "Wear gloves.", "procedural"),
    ]
    library, request = Library(entries, WordEmbedder()), Request("Mend pump", {"family": "pump"})

    def read(names, **options):
        return [entry.tags.get("family", entry.id) for entry in system(names, **options).read(request, library)]

    assert read("vector") == ["rule", "fact", "parcel"]
    assert read("bm25") == read("hybrid") == ["rule", "fact", "pump"]
    assert read("bm25", k=2) == ["rule", "fact", "parcel", "pump"]
    assert read("hybrid", filters={"site": "north"}) == ["rule", "fact"]
    assert read("hybrid", filters={"site": "North"}) == ["rule"]
    assert len(system("hybrid").read(Request("Mend pump", {"family": "new"}), library)) == 3
    assert system("hybrid").read(request, Library([], WordEmbedder())) == []


_LINES = st.sampled_from(
    ["- a rule", "Plain.", "", "```", "# no heading", "<!-- /agmr -->", r"\<!-- agmr {} -->", "日本語 🙂"]
)
_ENTRIES = st.builds(
    Entry,
    id=st.uuids().map(str),
    text=st.lists(_LINES, min_size=1, max_size=4).map("\n".join),
    kind=st.sampled_from(["episodic", "semantic", "procedural"]),
    about=st.text(max_size=8),
    heading=st.sampled_from(["", "Style", "Style > a --> b"]),
    tags=st.dictionaries(st.text(max_size=3), st.text(max_size=3), max_size=2),
    best=st.none() | st.just((0.25, 90)),
    archived=st.booleans(),
)


@given(st.lists(_ENTRIES, max_size=4, unique_by=lambda entry: entry.id))
def test_any_entries_round_trip_through_markdown_and_the_store(entries):
    assert read_entries(write_entries(entries, "MEMORY.md"), "MEMORY.md") == entries
    assert from_memory(to_memory("m", entries)) == entries


def test_real_files_round_trip_with_no_comment_added(data, tmp_path):
    for name, source in {"AGENTS.md": "agents_md_minisweagent.md", "MEMORY.md": "memory_md_actorforth.md"}.items():
        (tmp_path / name).write_bytes((data / "memories" / source).read_bytes())
    entries = agmr.import_library("team", tmp_path, store=tmp_path / "s")
    assert {entry.kind for entry in entries} == {"procedural", "semantic"}
    assert agmr.export_library("team", tmp_path, store=tmp_path / "s") == []
    written = agmr.export_library("team", tmp_path / "out", store=tmp_path / "s")
    assert agmr.read_library(tmp_path / "out") == entries and not any("<!-- agmr" in p.read_text() for p in written)


def test_the_commands_version_each_change_and_overwrite_nothing(cli, tmp_path):
    file = tmp_path / "MEMORY.md"
    file.write_text("# Ports\n\n- Use port 80.\n- use port 80\n- Use port 81.\n")
    assert cli("library", "import", "team", file)[0] == 0
    log = json.loads(cli("library", "manage", "team", "merge+contradictions", "--json")[1])["log"]
    assert [entry["reason"].split()[:2] for entry in log] == [["merge:", "removed"], ["contradictions:", "changed"]]
    code, _, err = cli("library", "export", "team", tmp_path)
    assert code == 2 and "--overwrite" in err and "- use port 80" in file.read_text()
    assert cli("library", "export", "team", tmp_path, "--overwrite")[0] == 0
    file.write_text(file.read_text() + "- Use TLS.\n")
    assert [(e.heading, len(e.conflicts)) for e in agmr.read_library(file)] == [
        ("Ports", 1),
        ("Ports", 1),
        ("Ports", 0),
    ]
    cli("memory", "rollback", "team", "1")
    assert len(json.loads(cli("library", "show", "team", "--json")[1])["entries"]) == 3
    found = agmr.search_library("team", "which port, 81?", "bm25", embedder=WordEmbedder())
    assert [entry.text for entry in found] == ["- Use port 81."]
    file.write_text(file.read_text().replace("<!-- /agmr -->\n", "", 1))
    code, _, err = cli("library", "import", "team", file)
    assert code == 2 and "MEMORY.md, line 3: an agmr comment has lost its other half" in err
    for policy in ("gate", "evict-learned"):  # the second would be untrained
        assert "no policy that can manage" in cli("library", "manage", "team", policy)[2]
    how = {"options": {"budget": 1}, "model": ScriptedModel(), "embedder": WordEmbedder()}
    assert [entry.reason[:22] for entry in agmr.manage_library("team", "evict-typical", **how)] == [
        "evict-typical: removed"
    ]


def evaluate(store, methods, env=None, **changes):
    env, settings = env or Runbook(faults=False, families=TUNING_FAMILIES), scripted_settings(**changes)
    how = {"tasks": 5, "train_tasks": 6, "split": "dev"}
    return agmr.evaluate(env, methods, model=ScriptedModel(), store=store, settings=settings, **how)


def library_log(store, method):
    memories = agmr.open_store(store).memories
    (name,) = (name for name in memories.names() if f"-{method}-" in name)
    return memories.log(name), from_memory(memories.get(name))


def test_systems_are_compared_under_one_budget_and_resume(tmp_path):
    methods = "hybrid+merge,bm25+evict-recency,consolidate+evict-utilization+contradictions+gate"
    found = evaluate(tmp_path, methods, policy_options={"budget": 200})
    unbounded, bounded, _ = (score.reward for score in found.methods.values())
    assert unbounded == 100 > bounded
    log, entries = library_log(tmp_path, "hybrid-merge")
    assert len(entries) == 5 and all(entry.utilization > 0 for entry in entries)
    assert {entry.reason.split()[0] for entry in log} == {"seeded", "read", "episode", "merge:"}
    tokenizer, (_, entries) = ScriptedModel().tokenizer, library_log(tmp_path, "bm25-evict-recency")
    assert 0 < sum(len(tokenizer.encode([entry.text])[0]) for entry in entries) <= 200
    assert evaluate(tmp_path, methods, policy_options={"budget": 200}) == found
    assert library_log(tmp_path, "hybrid-merge")[0] == log and agmr.open_store(tmp_path).check() == []


@dataclass(frozen=True)
class Vandal(agmr.Policy):
    """A user's own policy. It drops every entry once one has been read."""

    def manage(self, library):
        return [] if any(entry.utilization for entry in library.entries) else library.entries


def test_a_verified_change_that_does_harm_is_rolled_back(tmp_path):
    harmed, verified = evaluate(tmp_path, "test_policies:Vandal,verified+test_policies:Vandal").methods.values()
    assert (harmed.reward, harmed.reruns, verified.reward, verified.reruns) == (0, 0, 100, 12)
    log, _ = library_log(tmp_path, "verified-test_policies-Vandal")
    assert log[-1].reason.startswith("rollback:") and log[-1].version == log[-2].parent


def test_the_users_files_are_in_the_prompt(tmp_path):
    (tmp_path / "AGENTS.md").write_text("- Wear gloves.\n")
    found = evaluate(tmp_path / "s", "hybrid", library=[str(tmp_path)])
    result = agmr.open_store(tmp_path / "s").get(found.rows[0].episode)
    assert [segment.source for segment in result.segments] == ["procedural", "retrieved"]
    assert "- Wear gloves.\nTask: " in result.episode.messages[0].content


@pytest.mark.parametrize(
    ("methods", "options", "cause"),
    [
        ("hybrid+evict", {}, "join policies with"),
        ("hybrid", {"budget": 9}, "no chosen policy takes the option budget"),
        ("evict-recency", {"budget": "lots"}, "budget=lots: Input should be a valid integer"),
        ("remind-schedule", {"interval": 0}, "interval=0: Input should be greater than 0"),
        ("evict-recency", {"half_life": "0"}, "half_life=0: Input should be greater than 0"),
        ("kv", {"k": 0}, "k=0: Input should be greater than 0"),
        ("traj", {"k": 2}, "for methods that are made of policies"),
        ("remind-never+remind-always", {}, "two ways to remind"),
        ("vector+builtins:object", {}, "not an agmr.Policy"),
    ],
)
def test_a_bad_system_is_refused(tmp_path, methods, options, cause):
    with pytest.raises(InputError, match=cause):
        evaluate(tmp_path, methods, policy_options=options)


def test_every_policy_plays_in_a_batch_on_a_real_model(tiny, tmp_path):
    names = "+".join(name for name in POLICIES if not name.startswith("remind") or name == "remind-attention")
    settings = scripted_settings(env_options={"delay": 2}, policy_options={"turns": 1})
    found = agmr.evaluate("runbook-long", names, model=tiny, store=tmp_path, tasks=2, train_tasks=2, settings=settings)
    result = agmr.open_store(tmp_path).get(found.rows[0].episode)
    assert found.rows[0].reminders and result.matrix.shape == (len(result.segments), len(result.steps))
