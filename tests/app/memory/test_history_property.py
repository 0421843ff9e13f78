"""After any sequence of tries, decisions and outside edits, git writes exactly the kept edits, or the export refuses.

The model knows each block by identity, so it needs no search, no diff and no parser. $AGMR_SEEDS asks for more runs.
"""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from random import Random

import pytest
from editing import analyzed, git_apply, tried, write

import agmr
from agmr import ConflictError, Edit
from agmr.interp.errors import InputError

FILES = ("AGENTS.md", "web/more rules.md")  # the first imports the second
SAVED = [  # an encoding, a line end, and a title that tells the encoding
    ("utf-8", "\n", "猫を撫でる 🐈"),
    ("utf-8-sig", "\r\n", "Soyez brèves"),
    ("cp1252", "\r\n", "Vérifiez les règles de sécurité, déjà écrites à côté"),
    ("cp1251", "\n", "Сначала запустите тесты и проверьте результат"),
]
TEXTS = ["- Run tests", "- Run tests in Docker", "- Lint", "- Lint\n  - all of it\n    - twice", "- Ask  \n  first"]
MOVES = {"try_an_edit": 8, "keep": 2, "undo": 3, "edit_outside": 5, "land": 5, "analyze": 1}


@dataclass(eq=False)
class Block:
    """`text` is in the file now, or None."""

    text: str | None
    is_rule: bool = True
    twinned: bool = False


@dataclass(eq=False)
class Change:
    """An add has a new `block`, which goes before `anchor`. `version` is the file's rules when it was tried."""

    verdict: object
    block: Block
    anchor: Block
    old: str | None
    new: str | None
    version: tuple
    number: int
    state: str = "tried"
    landed: bool = False
    disturbed: bool = False


class Project:
    def __init__(self, seed):
        self.random, self.files, self.saved = Random(seed), {}, {}
        self.changes, self.count, self.removed, self.outcomes = [], 0, {"- End"}, Counter()
        for name, titles in zip(FILES, (["Lint", "Run tests"], ["Lint"]), strict=True):
            encoding, newline, title = self.random.choice(SAVED)
            self.saved[name] = encoding, newline, self.random.random() < 0.3
            top = "@web/more\\ rules.md" if name == FILES[0] else "<!-- - Lint -->"
            self.files[name] = [Block(f"---\ntitle: Run tests\n---\n\n# {title}\n\n{top}", False)]
            for heading in titles:
                rules = map(Block, self.random.choices(TEXTS, k=self.random.randint(1, 4)))
                # A rule that stays ends each list, so that the model need not know what becomes of blank lines.
                self.files[name] += [Block(f"\n## {heading}\n", False), *rules, Block("- End", False)]
        self.save()
        self.analyze()

    def analyze(self):
        print("analyze", self.rules(self.on_disk()))
        self.result, self.known = analyzed(), []
        segments = iter(self.result.segments)
        for blocks in self.files.values():
            version = tuple(block.text for block in blocks if block.text)
            for block in (block for block in blocks if block.text and block.text.startswith("- ")):
                segment = next(segments)
                assert segment.text == block.text
                self.known += [(segment, block, version)] * block.is_rule

    def try_an_edit(self):
        if not self.known:
            return
        (segment, anchor, version), kind = (
            self.random.choice(self.known),
            self.random.choice(["correct", "prune", "add"]),
        )
        text = None if kind == "prune" else self.fresh("- Edit") + self.random.choice(["", "\n  - with a sub-item"])
        text = "- Lint" if kind == "correct" and self.random.random() < 0.2 else text
        edit = Edit(kind, segment.id, text or "")
        if text == segment.text or any(
            c.verdict.edits == (edit,) and c.verdict.episode == self.result.id for c in self.changes
        ):
            return
        block, old = (Block(None), None) if kind == "add" else (anchor, segment.text)
        self.changes.append(
            change := Change(tried(self.result, edit), block, anchor, old, text, version, len(self.changes))
        )
        print("try", change.verdict.id[:8], kind, segment.id, repr(old), repr(text))
        if self.random.random() < 0.7:
            self.keep(change)

    def keep(self, change=None):
        if change := change or self.pick(lambda change: change.state != "kept"):
            print("keep", agmr.keep(change.verdict).id[:8])
            change.state = "kept"
            self.changes.append(self.changes.pop(self.changes.index(change)))

    def undo(self, change=None):
        if change := change or self.pick(lambda change: change.state != "undone"):
            print("undo", agmr.undo(change.verdict.id).id[:8])
            change.state = "undone"
            # After an outside edit it may not be clear that git wrote a change, which then counts as the user's.
            if change.landed and change.disturbed and change.block.text == change.new:
                change.landed = next(e.applied for e in agmr.history().entries if e.id == change.verdict.id)

    def edit_outside(self):
        blocks, how = (
            self.files[self.random.choice(FILES)],
            self.random.choice(["insert", "twin", "delete", "reword", "title"]),
        )
        block, other = self.random.choices([b for b in blocks if b.text and b.text.startswith("- ")], k=2)
        for change in self.changes:
            change.disturbed |= change.anchor in blocks
        if how == "title":
            blocks[1].text = f"\n## {self.fresh('Title')}\n"
        elif how in ("insert", "twin"):
            text = other.text if how == "twin" else self.fresh("- Mine")
            # In bytes, a twin of a removed rule is a move, and one of an edit's text is that edit made by hand.
            if text not in self.removed and not any(
                c.new == text or (c.landed and c.old == text) for c in self.changes
            ):
                blocks.insert(blocks.index(block), Block(text))
                for own in blocks:
                    own.twinned |= own.text == text
        elif block.is_rule and not block.twinned and not any(c.block is block and c.landed for c in self.changes):
            texts = [own.text for own in blocks if own.text and own is not block]
            if (
                how == "delete"
                and block.text
                in texts[max(0, (at := sum(bool(b.text) for b in blocks[: blocks.index(block)])) - 1) : at + 1]
            ):
                return  # nobody can tell which of two neighbouring twins went
            self.removed.add(block.text)
            block.text = None if how == "delete" else block.text + self.fresh(" and")
        self.save()

    def land(self):
        before, found = self.on_disk(), agmr.history(self.result.id)
        print("land on", self.rules(before))
        try:
            git_apply(self.result) if self.random.random() < 0.7 else agmr.apply(self.result.id)
        except ConflictError as error:
            print("refused", [(c.entry[:8], c.reason[:40], c.then, c.now) for c in error.conflicts])
            self.outcomes["refused"] += 1
            assert self.on_disk() == before
            for id_ in {conflict.entry for conflict in error.conflicts}:
                change = self.pick(lambda change, id_=id_: change.verdict.id == id_)
                (self.undo if change.state == "kept" else self.keep)(change)
            return
        except InputError as error:
            assert "nothing to patch" in str(error)
        left_out = {conflict.entry for file in found.files for conflict in file.left_out}
        self.write_the_kept([change for change in self.changes if change.verdict.id not in left_out])
        right = {name: self.content(name) for name in FILES}
        assert self.on_disk() == right, f"\n{self.rules(self.on_disk())}\n{self.rules(right)}"
        self.outcomes["written" if self.on_disk() != before else "unchanged"] += 1

    def write_the_kept(self, changes):
        """Of two kept edits to one block of one version, the later stands."""
        wanted = list({(c.block, c.version): c for c in changes if c.state == "kept"}.values())
        for change in (change for change in reversed(changes) if change.landed and change not in wanted):
            change.block.text = change.old if change.block.text == change.new else change.block.text
            change.landed = False
        for change in (change for change in wanted if not change.landed):
            assert change.block.text in (change.old, change.new), "an edit to a rule that had changed was not refused"
            (blocks,) = (own for own in self.files.values() if change.anchor in own)
            if change.block is not change.anchor:
                blocks[:] = [block for block in blocks if block is not change.block]
                later = (
                    c for c in changes if (c.anchor, c.version) == (change.anchor, change.version) and c.old is None
                )
                before = [c.block for c in later if c.landed and c.number > change.number and c.block.text]
                blocks.insert(min(map(blocks.index, [change.anchor, *before])), change.block)
            change.block.text, change.landed, change.disturbed = change.new, True, False

    def rules(self, contents):
        texts = (content.decode("latin-1").partition("##")[2] for content in contents.values())
        return " || ".join(" ".join(text.split()) for text in texts)

    def pick(self, fits):
        return self.random.choice([*filter(fits, self.changes)] or [None])

    def fresh(self, text):
        self.count += 1
        return f"{text} {self.count}"

    def content(self, name):
        encoding, newline, open_end = self.saved[name]
        text = "\n".join(block.text for block in self.files[name] if block.text) + ("" if open_end else "\n")
        return text.replace("\n", newline).encode(encoding)

    def save(self):
        for name in FILES:
            write(self.content(name), name)

    def on_disk(self):
        return {name: Path(name).read_bytes() for name in FILES}


def played(seed, moves):
    project = Project(seed)
    for move in (*project.random.choices(list(moves), list(moves.values()), k=30), "land"):
        getattr(project, move)()
    return project.outcomes


@pytest.mark.parametrize("seed", range(int(os.environ.get("AGMR_SEEDS", 16))))
def test_git_writes_exactly_the_kept_edits_or_the_export_refuses(seed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    played(seed, MOVES)


@pytest.mark.parametrize("seed", range(int(os.environ.get("AGMR_SEEDS", 16)) // 4))
def test_nothing_is_refused_while_only_agmr_edits_the_files(seed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcomes = played(seed, MOVES | {"edit_outside": 0, "analyze": 0})
    assert outcomes["written"] and not outcomes["refused"]
