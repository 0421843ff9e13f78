"""The acts of each turn of an episode, whichever agent's tools they went through."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from agmr.interp.audit.acts.code_mode import NOT_LITERAL, calls_in
from agmr.interp.audit.acts.files import files_of, patched
from agmr.interp.audit.acts.launchers import SHELLS
from agmr.interp.audit.acts.outcomes import Result, outcomes_of, results_of
from agmr.interp.audit.acts.paths import is_windows, joined, seen_from
from agmr.interp.audit.acts.records import Act, FileAct, Script
from agmr.interp.audit.acts.shell import read_script
from agmr.interp.audit.acts.texts import NEW_KEYS, commit_message, first_text, new_text
from agmr.interp.importers.text import embedded_json
from agmr.interp.importers.values import listed

if TYPE_CHECKING:
    from agmr.interp.records import Episode, Message

# Tools' names are compared in lower case, with no `_` or `-`.
_STAYS_IN_FOLDER = {"bash", "executebash", "terminal", "run", "bashcommand", "powershell"}  # one shell for all calls
_SHELL_TOOLS = _STAYS_IN_FOLDER | {
    "shell", "localshell", "shellcommand", "execcommand", "exec", "runshellcommand", "runshell", "runcommand",
    "executecommand", "runterminalcmd", "runterminalcommand", "runinterminal", "sh",
}  # fmt: skip
_FOLLOWS_SYSTEM = ("shell", "shellcommand", "execcommand", "runshellcommand")  # on Windows, these use PowerShell
SCRIPT_KEYS = ("command", "cmd", "commands", "keystrokes", "script", "input")
_FOLDER_KEYS = ("workdir", "cwd", "directory", "dir_path", "working_directory")
_CODE_KEYS = ("command", "cmd", "commands", "script", "code")
_PATH_KEYS = ("file_path", "path", "filePath", "notebook_path", "absolute_path", "target_file", "filename", "file")
_EDITS = "multiedit notebookedit editfile replace replaceinfile searchreplace strreplace insert applydiff updatefile"
_FILE_TOOLS: dict[str, FileAct] = {
    **dict.fromkeys(_EDITS.split(), "edit"),
    **dict.fromkeys(("write", "writefile", "writetofile", "create", "createfile"), "write"),
    **dict.fromkeys(("delete", "deletefile", "removefile"), "delete"),
    **dict.fromkeys(("read", "readfile", "readtextfile", "view", "viewfile", "notebookread", "grep"), "read"),
}
# Their `command` or `type` says what they do.
_EDITORS = ("strreplaceeditor", "strreplacebasededittool", "fileeditor", "texteditor", "edit", "applypatch")
_NOT_SHELLS = ("slashcommand", "skill", "task")  # their `command` names a prompt
_FINISHES = ("finish", "submit", "attemptcompletion", "marktaskcomplete")
_SUBMITS = ("COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT", "MINI_SWE_AGENT_FINAL_OUTPUT")
_IN_TEXT = re.compile(
    r"```mswea_bash_command *\n(.*?)\n```|<(?:execute_bash|mswea_bash_command|keystrokes[^>]*)>(.*?)</", re.DOTALL
)
_FENCED = re.compile(r"```(?:bash|sh) *\n(.*?)\n```", re.DOTALL)
_KEYSTROKES = re.compile(r'"keystrokes"\s*:\s*("(?:[^"\\]|\\.)*")')
_RESULT = re.compile(r"<returncode>|<output>|^Observation\b|^OBSERVATION\b|exit code", re.MULTILINE)
_CODE_MODE = re.compile(r"\btools(?:\.\w+\(|\[)|^\s*(?:(?:const|let|var|await) |//|text\()")
_EXIT_CODE = re.compile(r'"exit_code":\s*(-?\d+)')
_LAST_WORDS = 200
_LONGEST_FOLDER = 300  # `cd app` at every step, in a shell that was restarted, would make the path grow without end


def acts_by_turn(episode: Episode, last: int) -> Iterator[tuple[int, list[Act]]]:
    """Each assistant message up to number `last`. An episode that is cut down to one step still has them all."""
    messages = episode.messages
    # A fenced command is advice to the user, unless the agent has no tools and results come back as messages.
    has_tools = any(message.tool_calls for message in messages)
    results = (_RESULT.search(message.content) for message in messages if message.role in ("user", "tool"))
    reader = _TurnReader(episode.folder, fenced=not has_tools and any(results))
    rejected = {step.message: step.rejected for step in episode.steps}
    for number, turn in enumerate(messages[: last + 1]):
        if turn.role == "assistant":
            ends = results_of(_outputs(messages, number), rejected.get(number))
            acts = [Act("say", turn.content, ""), *reader.acts(turn, ends)]
            following = messages[number + 1] if number + 1 < len(messages) else None
            if len(acts) == 1 and _hands_back(turn, following):
                acts.append(Act("finish", "", turn.content.strip().partition("\n")[0][:_LAST_WORDS]))
            yield number, acts


def acts_of_call(root: str, tool: str, arguments: Any, output: str, failed: bool) -> list[Act]:
    """Of one call alone, in a project whose folder is `root`."""
    return list(_TurnReader(root, fenced=False).call(tool, arguments, 0, results_of([output], failed)[0]))


def is_last_reply(text: str) -> bool:
    """One that asks a question, or leads on to more, does not end the work."""
    return bool(text.strip()) and not text.strip().endswith(("?", ":"))


def tool_name(name: str) -> str:
    """Without the prefix of a namespace or an MCP server."""
    return re.split(r"\.|__", name)[-1]


def _outputs(messages: Sequence[Message], number: int) -> list[str | None]:
    """What came back for each call of a turn, or for a turn that acts in its text."""
    end = next((n for n in range(number + 1, len(messages)) if messages[n].role == "assistant"), len(messages))
    calls, replies = messages[number].tool_calls, messages[number + 1 : end]
    if not calls:
        return ["\n".join(reply.content for reply in replies) if replies else None]
    replies = [reply for reply in replies if reply.role == "tool"]
    ids = [call.id for call in calls]
    by_id = {reply.tool_call_id: reply.content for reply in replies if reply.tool_call_id}
    by_id = {id_: by_id[id_] for id_ in ids if id_ in by_id and ids.count(id_) == 1}
    in_order = (reply.content for reply in replies if reply.tool_call_id not in by_id)
    return [by_id[id_] if id_ in by_id else next(in_order, None) for id_ in ids]


def _script_of(value: Any) -> str:
    """Codex gives a list of words, which is most often `bash -lc SCRIPT`."""
    if not isinstance(value, list):
        return value if isinstance(value, str) else ""
    words = list(map(str, value))
    return words[2] if len(words) == 3 and words[0].rpartition("/")[2] in SHELLS else shlex.join(words)


def _hands_back(turn: Message, following: Message | None) -> bool:
    """Whether a turn with no action ends the work. One that was interrupted does not."""
    goes_on = following and (following.role == "assistant" or following.content.startswith("[Request interrupted"))
    return is_last_reply(turn.content) and not goes_on


class _TurnReader:
    def __init__(self, root: str, fenced: bool) -> None:
        self._root, self._fenced, self._folder = root, fenced, ""
        self._read: set[str] = set()

    def acts(self, turn: Message, results: Sequence[Result]) -> Iterator[Act]:
        """Writing a file that was read before is an edit, since the file was there."""
        for act in self._acts(turn, results):
            if act.kind == "read" and act.outcome not in ("failed", "blocked"):
                self._read.add(act.name)
            yield replace(act, kind="edit") if act.kind == "write" and act.name in self._read else act

    def _acts(self, turn: Message, results: Sequence[Result]) -> Iterator[Act]:
        for number, call in enumerate(turn.tool_calls):
            yield from self.call(call.name, embedded_json(call.arguments), number, results[number])
        if turn.tool_calls:
            return
        scripts = ["".join(groups) for groups in _IN_TEXT.findall(turn.content)]
        scripts = scripts or (_FENCED.findall(turn.content) if self._fenced else [])
        for text in scripts:
            yield from self._run(Script(text), results[0].without_status() if scripts[1:] else results[0])
        for literal in _KEYSTROKES.findall(turn.content):
            script = Script(str(embedded_json(f"[{literal}]")[0]))
            yield from self._run(script, results[0].without_status(), stays=True)
        if found := re.search(r'"task_complete"\s*:\s*true|<task_complete>true', turn.content):
            yield Act("finish", "", found[0])

    def call(self, tool: str, given: Any, number: int, result: Result) -> Iterator[Act]:
        outcome = result.outcome
        yield Act("call", tool, tool, outcome=outcome)
        name = re.sub(r"[_-]", "", tool_name(tool).lower())
        inputs = given if isinstance(given, dict) else {"input": given}
        path, verb = first_text(inputs, _PATH_KEYS), first_text(inputs, ("command", "type")).replace("_", "")
        if name == "exec" and _CODE_MODE.search(code := first_text(inputs, ("input", "code"))):
            yield from self._code(code, number, result)
        elif name == "writestdin" or str(inputs.get("is_input")).lower() == "true":
            if (typed := first_text(inputs, ("chars", "command"))).strip("\x03\x04\r\n ") not in ("", "C-c", "C-d"):
                yield Act("unread", "input typed into a running process", tool, outcome=outcome, text=typed)
        elif name in _SHELL_TOOLS:
            yield from self._shell(name, inputs, number, result)
        elif name in _FINISHES:
            yield Act("say", first_text(inputs, ("message", "result", "answer")), "")
            yield Act("finish", "", tool)
        elif path and (kind := _FILE_TOOLS.get(verb, "edit") if name in _EDITORS else _FILE_TOOLS.get(name)):
            text = new_text(inputs) if kind in ("edit", "write") else ""
            yield Act(kind, seen_from(self._root, joined("", path)), path, outcome=outcome, text=text)
        elif name in ("applypatch", "patch"):
            for kind, path, line, text in patched(first_text(inputs, ("input", "patch", "patchText", "command"))):
                yield Act(kind, seen_from(self._root, joined("", path)), line, outcome=outcome, text=text)
        elif name not in _NOT_SHELLS and (text := first_text(inputs, _CODE_KEYS + (NEW_KEYS if path else ()))):
            yield Act("unread", "an unknown tool", tool, outcome=outcome, text=text)

    def _shell(self, name: str, inputs: dict[str, Any], number: int, result: Result) -> Iterator[Act]:
        key = next((key for key in SCRIPT_KEYS if inputs.get(key)), "")
        values = listed(inputs[key]) if key == "commands" else [inputs.get(key)]
        if values[1:] or key == "keystrokes" or inputs.get("run_in_background") or inputs.get("is_background"):
            result = result.without_status()
        shell = first_text(inputs, ("shell",)) or (
            "pwsh" if name in _FOLLOWS_SYSTEM and is_windows(self._root) else name
        )
        for value in values:
            script, folder = Script(_script_of(value), number), first_text(inputs, _FOLDER_KEYS)
            if re.search(r"\bcmd(?:\.exe)?$", shell):
                yield Act("unread", "a command for cmd.exe", shell, outcome=result.outcome, text=script.text)
                continue
            powershell = isinstance(value, str) and bool(re.search("pwsh|powershell", shell, re.IGNORECASE))
            for act in self._run(script, result, folder, name in _STAYS_IN_FOLDER, powershell):
                yield act if isinstance(value, str) else _quoting(act, value)

    def _code(self, code: str, number: int, result: Result) -> Iterator[Act]:
        """The code's own result shows a command's exit status only if the code printed it."""
        calls, codes = list(calls_in(code)), _EXIT_CODE.findall(result.output)
        if calls[1:] and result.outcome != "done" and (result.outcome == "failed" or "Script error:" in result.output):
            result = Result("unknown", result.output)  # one of the calls stopped the code
        for tool, given, quote in calls:
            needed = (
                (given.get(key) for key in (*SCRIPT_KEYS, "chars", "patch")) if isinstance(given, dict) else [given]
            )
            if NOT_LITERAL in needed:
                yield from [Act("call", tool, quote, outcome=result.outcome)] if tool else []
                cause = "arguments computed by JavaScript" if tool else "JavaScript whose calls are not spelled out"
                yield Act("unread", cause, quote, outcome=result.outcome, text=quote)
                continue
            ended = result
            if tool in ("exec_command", "shell_command", "shell") and result.outcome == "done":
                told = len(calls) == len(codes) == 1
                ended = Result(("done" if codes == ["0"] else "failed") if told else "unknown", result.output)
            if calls[1:]:
                ended = Result(ended.outcome)  # a summary in the output may be another call's
            for act in self.call(tool, given, number, ended):
                yield act if act.quote in code else replace(act, quote=quote)

    def _run(
        self, script: Script, result: Result, folder: str = "", stays: bool = False, powershell: bool = False
    ) -> Iterator[Act]:
        commands, end, unread = read_script(script.text, folder or (self._folder if stays else ""), powershell)
        if stays and not folder and result.outcome != "blocked":
            was_reset = "Shell cwd was reset to " in result.output[-_LONGEST_FOLDER:]
            self._folder = "" if was_reset or len(end) >= _LONGEST_FOLDER else end
        for command, outcome in outcomes_of(commands, result).items():
            if command.words:
                yield Act("run", "", command.quote, command, script, outcome, commit_message(command))
            for kind, path, text in files_of(command):
                yield Act(kind, seen_from(self._root, path), command.quote, command, None, outcome, text)
            if command.words[:1] == ("echo",) and any(word in _SUBMITS for word in command.words):
                yield Act("finish", "", command.quote)
        for part in unread:
            quote = part.quote or part.text.strip().partition("\n")[0][:_LAST_WORDS]
            yield Act("unread", part.cause, quote, None, script, result.without_status().outcome, part.text)


def _quoting(act: Act, words: Any) -> Act:
    """A list of words was joined to be parsed, but a quotation must stand in the turn."""
    texts = list(map(str, listed(words)))
    return act if any(act.quote in text for text in texts) else replace(act, quote='", "'.join(texts))
