"""A new log format takes one new file in `formats/`, and no change to any other."""

import json
import subprocess
import sys

NEW_FORMAT = """
from agmr.interp.importers.calls import ModelCall
from agmr.interp.importers.formats.traces import span_convention
from agmr.interp.importers.messages import call_block, read_messages
from agmr.interp.importers.registry import dialect, log_format, side_file


@log_format(lambda value: isinstance(value, str) and value.startswith("PLAY"), suffixes=[".play"])
def read_play(text, name, where):
    lines = (line.split(": ") for line in text.splitlines()[1:])
    return [read_messages([{"role": role, "content": said} for role, said in lines], name, where)]


@side_file
def is_cast(path):
    return path.name == "cast.json"


@dialect
def gesture(block):
    return [call_block(block["gesture"], {}, None)] if "gesture" in block else None


@span_convention(rank=5)
def scene(span):
    asked, answered = ([{"role": role, "content": span.attributes[role]}] for role in ("user", "assistant"))
    return ModelCall(asked, answered, "")
"""
READ = """
import json
from agmr.interp.importers import formats
formats.__path__.append("formats")
from agmr.app.jobs.read_logs import each_log, memory_choice
found = each_log("logs", memory_choice(None), skipped=print, empty=lambda *_: None)
print(json.dumps({episode.origin: episode.steps[0].action for _, episode in found}))
"""


def test_one_file_adds_a_format_with_its_suffix_side_file_dialect_and_spans(tmp_path):
    files = {
        "formats/play.py": NEW_FORMAT,
        "logs/a.play": "PLAY\nuser: Go.\nassistant: Gone.",
        "logs/b.json": json.dumps([{"role": "assistant", "content": [{"gesture": "bow"}]}]),
        "logs/c.json": json.dumps({"traceId": "t", "attributes": {"user": "Exit.", "assistant": "Exeunt."}}),
        "logs/cast.json": '{"lead": "x"}',
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    output = subprocess.check_output([sys.executable, "-c", READ], cwd=tmp_path)
    assert json.loads(output) == {"a.play": "Gone.", "b.json": "bow({})", "c.json": "Exeunt."}
