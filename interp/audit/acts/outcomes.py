"""How a tool call ended, and what that says about each command in it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from agmr.interp.audit.acts.records import Outcome, ShellCommand
from agmr.interp.importers.failures import reports_failure

STOPPED = "Stopped by agmr:"  # how the hook begins its reason
_REFUSALS = (
    STOPPED,
    # Claude Code
    r"The user doesn't want to (?:proceed with this tool use|take this action)",
    r"\[Request interrupted by user for tool use",
    r"PreToolUse:\S+ hook (?:blocking )?error|Hook PreToolUse:\S+ denied|\w+ operation blocked by hook",
    r"Permission (?:to use \S+ (?:with command (?s:.*?))?|for this (?:action|tool use) )(?:has been|was) denied",
    r"Claude requested permissions to|This command requires approval|This Bash command contains multiple operations",
    # Codex
    r"(?:exec command|patch) rejected\b|(?:Command|Tool call) blocked by PreToolUse hook",
    r"(?:exec_command failed[^\n]*?)?Rejected\(\\*\"",
    # Gemini CLI
    r"\[Operation Cancelled\]|Tool execution (?:blocked:|(?:for \S+ )?denied by policy)",
    # OpenCode
    r"The user (?:rejected permission to use|has specified a rule which prevents you from using) this specific tool",
)
_WRAPPING = r'<tool_use_error>|Error: |\{\s*"error":\s*"|(?:Script failed\n(?:.*\n){0,4}?)?Script error:\n'
_BLOCKED = re.compile(rf"\s*(?:{_WRAPPING})?(?:{'|'.join(_REFUSALS)})")
_STILL_RUNNING = re.compile(
    r"(?:(?:Chunk ID|Wall time):.*\n)*(?:Process|Script|Command) running (?:with session|with cell|in background)"
)
_NO_FOLDER = re.compile(r"\bcd:.*no such file", re.IGNORECASE)
_SELDOM_FAIL = ("cd", "pushd", "popd", "export", "set", "source", ".", "echo", "true", "mkdir", "Set-Location")
_HIDES_STATUS = ("find", "trap", "watch")  # their exit status is not that of the command they launch
_TASK_RUNNERS = ("make", "just", "npm", "pnpm", "yarn", "bun", "cargo", "go", "tox", "nox", "mvn", "gradle", "gradlew")
_SUMMARY_LENGTH = 4000


@dataclass(frozen=True)
class _Summary:
    """The last lines of some `programs`, which a task runner may start by a task whose name has one of the `tasks`."""

    programs: str
    tasks: str
    failed: str
    passed: str

    def may_be_from(self, command: ShellCommand) -> bool:
        args = command.arguments
        is_task = args.family in _TASK_RUNNERS and any(re.search(self.tasks, word) for word in args.operands[:2])
        return is_task or args.family in self.programs.split()


_SUMMARIES = (
    _Summary(
        "pytest unittest jest vitest mocha rspec playwright",
        "test|^(?:check|ci|verify)$",
        r"^[= ]*(?:Tests:? +)?(?:\d+ \w+, )*[1-9]\d* (?:failed|failing|errors?(?= in \d|, \d+ \w+ in ))\b"
        r"|^FAILED \((?:failures|errors)=|^test result: FAILED|^FAIL(?:\t|$)|^\d+ examples?, [1-9]\d* failure",
        r"^[= ]*(?:Tests:? +)?[1-9]\d* (?:passed|passing)\b|^OK(?: \(.*\))?$|^test result: ok|^ok +\t"
        r"|^\d+ examples?, 0 failures",
    ),
    _Summary(
        "ruff eslint",
        "lint|^(?:check|ci|verify)$",
        r"^Found [1-9]\d* errors?(?:\.$| \(\d+ fixed, [1-9])|^✖ \d+ problems? \([1-9]|^\d+ files? would be reformatted",
        r"^All checks passed!",
    ),
    _Summary(
        "mypy tsc pyright",
        "type|lint|^(?:check|ci|verify)$",
        r"^Found [1-9]\d* errors? in |^\S+: error TS\d+|^[1-9]\d* errors?, \d+ warning",
        r"^Success: no issues found|^0 errors, \d+ warning",
    ),
)


@dataclass(frozen=True)
class Result:
    outcome: Outcome = "unknown"
    output: str = ""

    def without_status(self) -> "Result":
        """For a command whose exit status the call does not report."""
        return self if self.outcome == "blocked" else Result("unknown", self.output)


def results_of(outputs: Sequence[str | None], rejected: bool | None) -> list[Result]:
    """For the calls of one turn. The log's step says whether any of them was `rejected`, but not which."""
    told = [_told_by(output, rejected is not False) for output in outputs]
    if rejected and not {"failed", "blocked"} & set(told):
        told = ["failed" if len(told) == 1 and outputs[0] is not None else "unknown" for _ in told]
    return [Result(outcome, output or "") for outcome, output in zip(told, outputs, strict=True)]


def outcomes_of(commands: Sequence[ShellCommand], result: Result) -> dict[ShellCommand, Outcome]:
    """For the commands of one script, where each comes after the command that launched it."""
    if result.outcome == "blocked" or (len(commands) == 1 and commands[0].shows_status and result.outcome != "unknown"):
        return dict.fromkeys(commands, result.outcome)
    if result.outcome == "failed" and _NO_FOLDER.search(result.output, 0, _SUMMARY_LENGTH):
        result = result.without_status()  # what follows `cd x &&` never ran
    outcomes: dict[ShellCommand, Outcome] = dict.fromkeys(commands, "unknown")
    scripts: dict[ShellCommand | None, list[ShellCommand]] = defaultdict(list)
    for command in commands:
        scripts[command.outer].append(command)
    for outer, script in scripts.items():
        if not outer or _passes_status_on(outer):
            outcome = outcomes[outer] if outer else result.outcome
            outcomes.update(dict.fromkeys(_known_by_status(script, outcome), outcome))
    for summary in _SUMMARIES if "unknown" in outcomes.values() else ():
        sources = [command for command in commands if summary.may_be_from(command)]
        if len(sources) == 1 and outcomes[sources[0]] != "done" and (told := _told_by_summary(summary, result)):
            for layer in sources[0].layers():
                if len(scripts[layer]) < 2 and (told == "failed" or outcomes[layer] == "unknown"):
                    outcomes[layer] = told
    return outcomes


def _told_by(output: str | None, may_have_failed: bool) -> Outcome:
    if output is None or _STILL_RUNNING.match(output):
        return "unknown"
    if _BLOCKED.match(output):
        return "blocked"
    return "failed" if output.startswith("Script failed\n") or (may_have_failed and reports_failure(output)) else "done"


def _told_by_summary(summary: _Summary, result: Result) -> Outcome | None:
    end = re.sub(r"\x1b\[[\d;]*m|\r", "", result.output[-_SUMMARY_LENGTH:])
    if re.search(summary.failed, end, re.MULTILINE):
        return "failed"
    return "done" if result.outcome != "failed" and re.search(summary.passed, end, re.MULTILINE) else None


def _passes_status_on(launcher: ShellCommand) -> bool:
    args = launcher.arguments
    return args.program not in _HIDES_STATUS and not (args.family == "python" and args.value("-c"))


def _known_by_status(script: Sequence[ShellCommand], outcome: Outcome) -> list[ShellCommand]:
    """The commands that surely ended as the whole script did."""
    passed, suspects = list[ShellCommand](), list[ShellCommand]()  # if the status is 0, and if it is not
    pipefail = exits_on_error = may_be_skipped = in_list = False
    before_list = 0
    for command in (command for command in script if command.link):
        if command.link == "|" and not pipefail and suspects:
            if passed[-1:] == [suspects.pop()]:
                passed.pop()
        elif command.link == "||" or (command.link == ";" and not exits_on_error):
            passed, suspects = [], suspects if command.link == "||" else []
        elif command.link == ";" and in_list:  # `set -e` does not stop at a failure before `&&`
            passed = passed[:before_list]
        if command.link == ";":
            before_list, in_list = len(passed), False
        in_list = in_list or command.link == "&&"
        may_be_skipped = command.link == "||" or (command.link == "|" and may_be_skipped)
        passed += [] if may_be_skipped else [command]
        suspects.append(command)
        if command.words[:1] == ("set",):
            pipefail = pipefail or ("pipefail" in command.words and "+o" not in command.words)
            exits_on_error = "-e" in command.arguments.flags or (exits_on_error and "+e" not in command.words)
    suspects = [command for command in suspects if command.arguments.program not in _SELDOM_FAIL] or suspects
    known = passed if outcome == "done" else suspects if len(suspects) == 1 else []
    return [command for command in known if command.shows_status]
