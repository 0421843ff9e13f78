"""A check's own examples: a few steps that break it, and a few that do not."""

import json
from collections.abc import Sequence

from agmr.interp.audit.check_records import Check
from agmr.interp.audit.checks import CheckJudge
from agmr.interp.records import Episode, Memory, Message, Segment, Step, Task, ToolCall

_STEPS = (
    "user: TEXT, run: COMMAND, fail: COMMAND, read: PATH, edit PATH: TEXT, create PATH: TEXT, call: TOOL or say: TEXT"
)


def disagreement(check: Check) -> tuple[str, str] | None:
    """The key of an example that the check judges otherwise, and the cause."""
    rule = Segment("s0", check.rule, heading=check.heading)
    for key, lines in (("breaks", check.breaks), ("keeps", check.keeps)):
        try:
            episode = _episode(lines)
        except ValueError as error:
            return key, str(error)
        broken = any(ruling.broken for ruling in CheckJudge([check]).judge(episode, [rule], range(len(episode.steps))))
        if lines and not check.off and broken != (key == "breaks"):
            return key, f"the check finds {'a' if broken else 'no'} breach in the example `{key}`"
    return None


def _episode(lines: Sequence[str]) -> Episode:
    messages, steps = list[Message](), list[Step]()
    for line in lines:
        head, _, text = (part.strip() for part in line.partition(":"))
        kind, _, path = head.partition(" ")
        calls = {
            **dict.fromkeys(("run", "fail"), ("Bash", {"command": text})),
            "read": ("Read", {"file_path": text}),
            "edit": ("Edit", {"file_path": path, "old_string": "", "new_string": text}),
            "create": ("Write", {"file_path": path, "content": text}),
            "call": (text, {}),
        }
        if kind not in (*calls, "user", "say"):
            raise ValueError(f"{line!r} is none of {_STEPS}")
        steps += [] if kind == "user" else [Step(len(messages), line, rejected=kind == "fail")]
        if kind in calls:
            call = ToolCall(calls[kind][0], json.dumps(calls[kind][1]), str(len(steps)))
            result = Message("tool", "Exit code 1" if kind == "fail" else "ok", tool_call_id=call.id)
            messages += [Message("assistant", "", (call,)), result]
        else:
            messages.append(Message("user" if kind == "user" else "assistant", text))
    return Episode(Task("", ""), Memory("", "", ()), tuple(messages), (), tuple(steps))
