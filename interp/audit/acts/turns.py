"""The acts of each turn of an episode, whichever agent's tools they went through."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from agmr.interp.audit.acts.files import files_of, patched
from agmr.interp.audit.acts.launchers import SHELLS
from agmr.interp.audit.acts.records import Act, FileAct, Script
from agmr.interp.audit.acts.shell import commands_in, joined
from agmr.interp.importers.text import embedded_json
from agmr.interp.importers.values import listed
from agmr.interp.records import Episode, Message, ToolCall

# Tools' names are compared in lower case, with no `_` or `-`.
_STAYS_IN_FOLDER = {"bash", "executebash", "terminal", "run", "bashcommand"}  # one shell serves all their calls
_SHELL_TOOLS = _STAYS_IN_FOLDER | {
    "shell", "localshell", "shellcommand", "execcommand", "exec", "runshellcommand", "runshell", "runcommand",
    "executecommand", "runterminalcmd", "runterminalcommand", "runinterminal", "sh",
}  # fmt: skip
SCRIPT_KEYS = ("command", "cmd", "commands", "keystrokes", "script", "input")
_FOLDER_KEYS = ("workdir", "cwd", "directory", "dir_path", "working_directory")
_PATH_KEYS = ("file_path", "path", "filePath", "notebook_path", "absolute_path", "target_file", "filename", "file")
_EDITS = "multiedit notebookedit editfile replace replaceinfile searchreplace strreplace insert applydiff updatefile"
_FILE_TOOLS: dict[str, FileAct] = {
    **dict.fromkeys(_EDITS.split(), "edit"),
    **dict.fromkeys(("write", "writefile", "writetofile", "create", "createfile"), "write"),
    **dict.fromkeys(("deletefile", "removefile"), "delete"),
    **dict.fromkeys(("read", "readfile", "readtextfile", "view", "viewfile", "notebookread", "grep"), "read"),
}
# Their `command` or `type` says what they do.
_EDITORS = ("strreplaceeditor", "strreplacebasededittool", "fileeditor", "texteditor", "edit", "applypatch")
_FINISHES = ("finish", "submit", "attemptcompletion", "marktaskcomplete")
_SUBMITS = ("COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT", "MINI_SWE_AGENT_FINAL_OUTPUT")
_IN_TEXT = re.compile(
    r"```mswea_bash_command *\n(.*?)\n```|<(?:execute_bash|mswea_bash_command|keystrokes[^>]*)>(.*?)</", re.DOTALL
)
_FENCED = re.compile(r"```(?:bash|sh) *\n(.*?)\n```", re.DOTALL)
_KEYSTROKES = re.compile(r'"keystrokes"\s*:\s*("(?:[^"\\]|\\.)*")')
_RESULT = re.compile(r"<returncode>|<output>|^Observation\b|^OBSERVATION\b|exit code", re.MULTILINE)
_LAST_WORDS = 200
_LONGEST_FOLDER = 300  # `cd app` at every step, in a shell that was restarted, would make the path grow without end


def acts_by_turn(episode: Episode, last: int) -> Iterator[tuple[int, list[Act]]]:
    """Each assistant message up to number `last`. An episode that is cut down to one step still has them all."""
    messages = episode.messages
    # A fenced command is advice to the user, unless the agent has no tools and results come back as messages.
    has_tools = any(message.tool_calls for message in messages)
    results = (_RESULT.search(message.content) for message in messages if message.role in ("user", "tool"))
    reader = _TurnReader(fenced=not has_tools and any(results))
    for number, turn in enumerate(messages[: last + 1]):
        if turn.role == "assistant":
            acts = [Act("say", turn.content, ""), *reader.acts(turn)]
            following = messages[number + 1] if number + 1 < len(messages) else None
            if len(acts) == 1 and _hands_back(turn, following):
                acts.append(Act("finish", "", turn.content.strip().partition("\n")[0][:_LAST_WORDS]))
            yield number, acts


def tool_name(name: str) -> str:
    """Without the prefix of a namespace or an MCP server."""
    return re.split(r"\.|__", name)[-1]


def _script_of(value: Any) -> str:
    """Codex gives a list of words, which is most often `bash -lc SCRIPT`."""
    if not isinstance(value, list):
        return value if isinstance(value, str) else ""
    words = list(map(str, value))
    return words[2] if len(words) == 3 and words[0].rpartition("/")[2] in SHELLS else shlex.join(words)


def _hands_back(turn: Message, following: Message | None) -> bool:
    """Whether a turn with no action ends the work. One that asks a question, or was interrupted, does not."""
    text = turn.content.strip()
    goes_on = following and (following.role == "assistant" or following.content.startswith("[Request interrupted"))
    return bool(text) and not goes_on and not text.endswith(("?", ":"))


class _TurnReader:
    def __init__(self, fenced: bool) -> None:
        self._fenced, self._folder = fenced, ""
        self._read: set[str] = set()

    def acts(self, turn: Message) -> Iterator[Act]:
        """Writing a file that was read before is an edit, since the file was there."""
        for act in self._acts(turn):
            if act.kind == "read":
                self._read.add(act.name)
            yield replace(act, kind="edit") if act.kind == "write" and act.name in self._read else act

    def _acts(self, turn: Message) -> Iterator[Act]:
        for number, call in enumerate(turn.tool_calls):
            yield from self._call(call, number)
        if turn.tool_calls:
            return
        scripts = ["".join(groups) for groups in _IN_TEXT.findall(turn.content)]
        for text in scripts or (_FENCED.findall(turn.content) if self._fenced else ()):
            yield from self._run(Script(text), "", stays=False)
        for literal in _KEYSTROKES.findall(turn.content):
            yield from self._run(Script(str(embedded_json(f"[{literal}]")[0])), "", stays=True)
        if found := re.search(r'"task_complete"\s*:\s*true|<task_complete>true', turn.content):
            yield Act("finish", "", found[0])

    def _call(self, call: ToolCall, number: int) -> Iterator[Act]:
        yield Act("call", call.name, call.name)
        name, given = re.sub(r"[_-]", "", tool_name(call.name).lower()), embedded_json(call.arguments)
        inputs = given if isinstance(given, dict) else {"input": given}
        if name in _SHELL_TOOLS:
            key = next((key for key in SCRIPT_KEYS if inputs.get(key)), "")
            for value in listed(inputs[key]) if key == "commands" else [inputs.get(key)]:
                script = Script(_script_of(value), number)
                for act in self._run(script, _first(inputs, _FOLDER_KEYS), stays=name in _STAYS_IN_FOLDER):
                    yield act if isinstance(value, str) else _quoting(act, value)
        elif name in _FINISHES:
            yield Act("say", _first(inputs, ("message", "result", "answer")), "")
            yield Act("finish", "", call.name)
        elif path := _first(inputs, _PATH_KEYS):
            verb = _first(inputs, ("command", "type")).replace("_", "")
            if kind := _FILE_TOOLS.get(verb, "edit") if name in _EDITORS else _FILE_TOOLS.get(name):
                yield Act(kind, joined("", path), path)
        elif name in ("applypatch", "patch"):
            for kind, path, line in patched(_first(inputs, ("input", "patch", "patchText", "command"))):
                yield Act(kind, joined("", path), line)

    def _run(self, script: Script, folder: str, stays: bool) -> Iterator[Act]:
        commands, end = commands_in(script.text, folder or (self._folder if stays else ""))
        if stays:
            self._folder = end if len(end) < _LONGEST_FOLDER else ""
        for command in commands:
            if command.words:
                yield Act("run", "", command.quote, command, script)
            yield from (Act(kind, path, command.quote, command) for kind, path in files_of(command))
            if command.words[:1] == ("echo",) and any(word in _SUBMITS for word in command.words):
                yield Act("finish", "", command.quote)


def _quoting(act: Act, words: Any) -> Act:
    """A list of words was joined to be parsed, but a quotation must stand in the turn."""
    texts = list(map(str, listed(words)))
    return act if any(act.quote in text for text in texts) else replace(act, quote='", "'.join(texts))


def _first(inputs: dict[str, Any], keys: tuple[str, ...]) -> str:
    return next((inputs[key] for key in keys if isinstance(inputs.get(key), str) and inputs[key]), "")
