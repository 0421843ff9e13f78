"""The action that would have kept a rule of the kind "use X and not Y"."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from agmr.interp.audit.acts.arguments import arguments_of
from agmr.interp.audit.acts.launchers import launcher_of
from agmr.interp.audit.acts.records import Act, ShellCommand
from agmr.interp.audit.acts.turns import SCRIPT_KEYS
from agmr.interp.audit.matching import named_command
from agmr.interp.importers.text import embedded_json

if TYPE_CHECKING:
    from agmr.interp.records import Message

# Programs that take each other's arguments. `rg -r` is not `grep -r`, so most pairs are left alone.
_STANDS_IN = {
    ("npm", "pnpm"): "pnpm", ("npm", "bun"): "bun", ("yarn", "pnpm"): "pnpm", ("npx", "bunx"): "bunx",
    ("npx", "pnpm dlx"): "pnpm dlx", ("npx", "pnpm exec"): "pnpm exec", ("docker", "podman"): "podman",
    ("pip", "uv"): "uv pip", ("pip", "uv pip"): "uv pip", ("python", "uv"): "uv run python", ("mv", "git mv"): "git mv",
    ("python", "python3"): "python3", ("docker-compose", "docker compose"): "docker compose",
    ("terraform", "tofu"): "tofu", ("gradle", "./gradlew"): "./gradlew", ("mvn", "./mvnw"): "./mvnw",
}  # fmt: skip


def rewritten(command: ShellCommand, banned: str, preferred: str) -> str:
    """The command with `preferred` in place of `banned`, or "" where the arguments might not carry over."""
    banned, preferred = banned.removesuffix(" *"), preferred.removesuffix(" *")
    old, new, typed = named_command(banned), named_command(preferred), command.typed
    if not old or not new or old.fed_by or new.fed_by:
        return ""
    head, rest = [word for word in new.typed if word != "*"], typed[len(old.words) :]
    if stand_in := _STANDS_IN.get((banned, preferred)):
        return " ".join([stand_in, *rest])
    if launcher_of(new.words) == preferred:
        return " ".join([*head, *typed])
    if new.arguments.program in ("*", old.arguments.program) and new.arguments.operands in ((), old.arguments.operands):
        return _with_flags(command, old, new)
    if command.words[1 : len(old.words)] != old.words[1:]:
        return ""
    wraps = new.words[-len(old.words) :] == old.words
    plain = len(old.words) > 1 and len(head) > 1 and not any(word.startswith("-") for word in rest)
    return " ".join([*head, *rest]) if wraps or plain or (not rest and len(head) > 1) else ""


def wanted_action(turn: Message, changes: Sequence[tuple[Act, str]]) -> str:
    """The turn's action with each act's command replaced, as `at_step` takes it, or "" if one cannot be."""
    script = changes[0][0].script
    if not script or any(act.script != script or not new for act, new in changes):
        return ""
    text = script.text.encode(errors="replace")
    for act, new in reversed(changes):
        assert act.command
        old, at = " ".join(_replaced(act.command, new).typed).encode(), act.command.start
        if (at := text.find(old, at, at + len(act.command.quote.encode()))) < 0:
            return ""
        text = text[:at] + new.encode() + text[at + len(old) :]
    if script.call is None:
        from agmr.interp.context.prompt import action_text  # it imports numpy, which a hook cannot wait for

        action = action_text(turn)
        for before, after in ((script.text, text.decode()), (json.dumps(script.text), json.dumps(text.decode()))):
            if before in action:
                return after.join(action.rsplit(before, 1))
        return ""
    call = turn.tool_calls[script.call]
    if not isinstance(inputs := embedded_json(call.arguments), dict):
        return ""
    changed = inputs | {key: _swapped(inputs[key], script.text, text.decode()) for key in SCRIPT_KEYS if key in inputs}
    return f"{call.name}({json.dumps(changed, ensure_ascii=False)})" if changed != inputs else ""


def _replaced(command: ShellCommand, new: str) -> ShellCommand:
    """`python -m pip` and `npx jest` go as a whole, since they could not launch another program."""
    outer = command.outer
    goes = outer and outer.arguments.family in ("python", "npx") and not new.startswith(f"{command.typed[0]} ")
    return outer if outer and goes else command


def _with_flags(command: ShellCommand, old: ShellCommand, new: ShellCommand) -> str:
    """The same program with other flags. A banned flag that shares its word with others is not taken apart."""
    gone, words = old.arguments.flags - new.arguments.flags, list[str]()
    lead, added = [command.words[0], *command.arguments.operands[:1]], [w for w in new.typed if w.startswith("-")]
    if len(added) + len(new.arguments.operands) + 1 != len(new.words):
        return ""
    for word in command.typed:
        if word.startswith("-") and (flags := arguments_of([*lead, word]).flags) and flags <= gone:
            words, added, gone = words + added, [], gone - flags
        else:
            words.append(word)
    return "" if gone or "--" in words else " ".join(words + added)


def _swapped(value: Any, old: str, new: str) -> Any:
    return [_swapped(item, old, new) for item in value] if isinstance(value, list) else new if value == old else value
