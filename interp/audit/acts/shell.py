"""The commands that a shell script runs, in order. tree-sitter parses it; nothing is executed."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from tree_sitter import Node

from agmr.interp.audit.acts.cmdlets import as_posix
from agmr.interp.audit.acts.grammars import parsed
from agmr.interp.audit.acts.heredocs import may_be_misread, without_heredocs
from agmr.interp.audit.acts.launchers import SHELLS, VARIABLE, launched
from agmr.interp.audit.acts.paths import joined
from agmr.interp.audit.acts.powershell import PowerShell, script_of
from agmr.interp.audit.acts.records import FileAct, ShellCommand, Touch, Unread
from agmr.interp.audit.acts.texts import input_of

_DEEPEST = 40  # of substitutions, subshells and launchers inside each other
_MOST_VALUES = 20
_LONGEST_VALUE = 1000  # so that `a=$a$a`, repeated, cannot fill the memory
_REDIRECTS: dict[str, FileAct] = {">": "write", ">|": "write", "&>": "write", ">>": "edit", "&>>": "edit", "<": "read"}
_SUBSHELLS = ("subshell", "command_substitution", "process_substitution")
_LINKS = {"&&": "&&", "||": "||", "|": "|", "|&": "|", ";": ";"}
_HIDES_STATUS = (
    "if_statement", "for_statement", "c_style_for_statement", "while_statement", "case_statement", "negated_command",
    "function_definition",
)  # fmt: skip
# A word's escapes and variables, and `$(cat <<END ... END)`, by which agents pass a text of many lines.
_EXPANSION = r"""\\(%s)|\$(\w+)|\$\{(\w+)\}|\$\(\s*cat\s*<<-?\s*['"]?(\w+)['"]? *\n((?s:.*?))\n\s*\4\s*\)"""


def commands_in(script: str, folder: str = "") -> tuple[tuple[ShellCommand, ...], str]:
    """The commands, and the folder in which the script leaves the shell."""
    return read_script(script, folder, False)[:2]


@lru_cache(maxsize=4096)
def read_script(script: str, folder: str, powershell: bool) -> tuple[tuple[ShellCommand, ...], str, tuple[Unread, ...]]:
    """As `commands_in`, and with the parts that were not understood."""
    shell = _Shell(folder, [], [], None)
    shell.run(script, 0, powershell)
    return tuple(shell.found), shell.folder, tuple(dict.fromkeys(shell.unread))


class _Shell:
    def __init__(
        self, folder: str, found: list[ShellCommand], unread: list[Unread], outer: ShellCommand | None
    ) -> None:
        self.folder, self.found, self.unread, self._outer = folder, found, unread, outer
        self._before, self._in_loop = folder, outer is not None
        self._variables = {"HOME": "~", "PWD": "."}
        self._functions: dict[str, Node] = {}
        self._redirected: dict[int, Node] = {}  # a command's id, and the statement that holds its redirects
        self._source, self._heredocs = b"", dict[int, str]()
        self._link, self._substitutions, self._hidden_until = ";", 0, 0

    def run(self, script: str, depth: int, powershell: bool) -> None:
        self._source = script.encode(errors="replace")
        if powershell:
            return self._run_powershell(script, depth)
        root = parsed("bash", self._source)
        if root.has_error or may_be_misread(self._source):
            plain, heredocs = without_heredocs(self._source)
            if heredocs and not (other := parsed("bash", plain)).has_error:
                root, self._heredocs = other, heredocs
        if root.has_error:
            self._skip("a syntax error", script)
        return self._walk([root], depth)

    def _run_powershell(self, script: str, depth: int) -> None:
        for command in PowerShell(script).commands():
            if isinstance(command, Unread):
                self._skip(command.cause, command.text)
                continue
            fed_by = self.found[-1] if command.link == "|" and self.found and not command.stdin else None
            command = self._launched(replace(command, folder=self.folder, fed_by=fed_by))
            same = as_posix(command) if command.words else None
            self._add(replace(command, redirects=()) if same else command, depth)
            if same:
                self._add(replace(same, outer=self.found[-1]), depth + 1)
                self._change_folder(same.words)

    def _skip(self, cause: str, text: str = "") -> None:
        text = text or self._source.decode()
        self.unread.append(Unread(cause, text, self._outer.quote if self._outer else ""))

    def _walk(self, nodes: Sequence[Node], depth: int) -> None:
        if depth >= _DEEPEST:
            return self._skip("nested too deep") if nodes else None
        stack = list(reversed(nodes))  # a long chain is a deep tree, so no recursion
        while stack:
            node = stack.pop()
            kind = node.type
            if kind in _HIDES_STATUS or (stack and stack[-1].type == "&"):
                self._hidden_until = max(self._hidden_until, node.end_byte)
            if kind in _LINKS:
                self._link = _LINKS[kind]
            elif kind == "command":
                self._command(node, depth)
            elif kind in _SUBSHELLS:
                folder, link, inside = self.folder, self._link, kind != "subshell"
                self._substitutions += inside
                self._walk(node.children, depth + 1)
                self._substitutions -= inside
                self.folder, self._link = folder, link if inside else self._link
            elif kind == "for_statement" and not self._in_loop:
                self._loop(node, depth)
            elif kind == "function_definition":
                self._functions[self._text(node.named_children[0])] = node.named_children[-1]
            elif node.child_count:
                self._note(node)
                stack += reversed(node.children)
        return None

    def _loop(self, node: Node, depth: int) -> None:
        """The body is read for each listed value. An inner loop's is read for its first, or the work would multiply."""
        values = node.children_by_field_name("value")
        self._walk(values, depth + 1)
        self._in_loop = True
        for value in [self._word(value) for value in values[:_MOST_VALUES]] or ["*"]:
            self._variables[self._text(node.named_children[0])] = value[:_LONGEST_VALUE]
            self._walk(node.children_by_field_name("body"), depth + 1)
        self._in_loop = False

    def _note(self, node: Node) -> None:
        """What a node that is no command means for the commands inside or after it."""
        children = node.named_children
        if node.type == "redirected_statement":
            last = children[0]
            while last.type in ("list", "pipeline", "negated_command"):
                last = last.named_children[-1]
            if last.type == "command":
                self._redirected[last.id] = node
            elif redirects := self._redirects(children)[0]:
                bare = ShellCommand(
                    (), (), self._text(node), node.start_byte, self.folder, redirects=redirects, link=""
                )
                self._add(bare, 0)
        elif node.type in ("variable_assignment", "for_statement") and (value := node.child_by_field_name("value")):
            self._variables[self._text(children[0])] = self._word(value)[:_LONGEST_VALUE]

    def _command(self, node: Node, depth: int) -> None:
        link, self._link = self._link, ";"
        fed_by = self.found[-1] if link == "|" and self.found else None
        count = len(self.found)
        self._walk([child for child in node.named_children if child.type != "variable_assignment"], depth + 1)
        if len(self.found) > count and not fed_by:
            fed_by = self.found[-1]  # as in `bash <(curl ...)`
        assignments = [child for child in node.named_children if child.type == "variable_assignment"]
        self._walk([value for child in assignments for value in child.named_children], depth + 1)
        whole = self._redirected.get(node.id, node)
        redirects, more, stdin = self._redirects(node.named_children + (whole.named_children if whole != node else []))
        parts = [*node.children_by_field_name("name"), *node.children_by_field_name("argument"), *more]
        text = self._source[node.start_byte : whole.end_byte].decode(errors="replace")
        quote = text.partition("\n")[0] if stdin and whole != node else text
        words, variables = tuple(map(self._word, parts)), tuple(map(self._word, assignments))
        typed = tuple(map(self._text, parts))
        if typed and typed[0].startswith("$") and " " in words[0]:  # a variable that holds a whole command
            words = typed = (*words[0].split(), *words[1:])
        command = ShellCommand(words, typed, quote, node.start_byte, self.folder, variables, redirects, stdin)
        shows_status = not self._substitutions and node.start_byte >= self._hidden_until
        link = "" if self._substitutions else link
        self._add(replace(command, fed_by=fed_by, link=link, shows_status=shows_status), depth)
        self._change_folder(words)
        if words and words[0] in self._functions:
            self._walk([self._functions.pop(words[0])], depth + 1)

    def _change_folder(self, words: tuple[str, ...]) -> None:
        if words and words[0] in ("cd", "pushd", "popd"):
            target = "-" if words[0] == "popd" else words[-1] if words[1:] else "~"
            self.folder, self._before = self._before if target == "-" else joined(self.folder, target), self.folder

    def _launched(self, command: ShellCommand) -> ShellCommand:
        if not self._outer or command.outer:
            return command
        return replace(command, outer=self._outer, quote=self._outer.quote, start=self._outer.start)

    def _add(self, command: ShellCommand, depth: int) -> None:
        self.found.append(command := self._launched(command))
        if not command.words:
            return
        powershell = script_of(command.words)
        if cause := "nested too deep" if depth >= _DEEPEST else _why_unread(command, powershell):
            self.unread.append(Unread(cause, " ".join(command.typed), command.quote))
            return
        for inner in [powershell] if powershell else list(launched(command.words)) or _piped_script(command):
            if isinstance(inner, str):
                _Shell(self.folder, self.found, self.unread, command).run(inner, depth + 1, bool(powershell))
            elif words := command.words[inner]:
                variables = (*command.variables, *filter(VARIABLE.match, command.words[: inner.start]))
                part = replace(command, words=words, typed=command.typed[inner], variables=variables, redirects=())
                self._add(replace(part, outer=command, link=";"), depth + 1)

    def _redirects(self, nodes: Sequence[Node]) -> tuple[tuple[Touch, ...], list[Node], str]:
        """The files, the command's words that follow a redirect, and the text of a here-document."""
        files, words, stdin = list[Touch](), list[Node](), ""
        for node in (redirect for top in nodes for redirect in (top, *top.children_by_field_name("redirect"))):
            if node.type == "file_redirect" and (targets := node.children_by_field_name("destination")):
                kind = next((_REDIRECTS[child.type] for child in node.children if child.type in _REDIRECTS), None)
                files += [(kind, self._word(targets[0]))] if kind and node.start_byte not in self._heredocs else []
                stdin = self._heredocs.get(node.start_byte, stdin)
                words += targets[1:]
            elif node.type == "heredoc_redirect":
                stdin = "".join(self._text(child) for child in node.named_children if child.type == "heredoc_body")
                words += node.children_by_field_name("argument")
            elif node.type == "herestring_redirect" and node.named_children:
                stdin = self._word(node.named_children[-1])
        return tuple(dict.fromkeys(files)), words, stdin

    def _word(self, node: Node) -> str:
        """Without its quotes, and with the variables that the script itself has set."""
        text = self._text(node)
        if node.type in ("command_name", "concatenation", "variable_assignment"):
            return "".join(map(self._word, node.children))
        if node.type in ("raw_string", "ansi_c_string"):
            return text.removeprefix("$")[1:-1]
        if node.type not in ("string", "word", "simple_expansion", "expansion", "command_substitution"):
            return text
        text, escaped = (text[1:-1], r'["\\$`]') if node.type == "string" else (text, ".")
        return re.sub(_EXPANSION % escaped, lambda m: m[1] or m[5] or self._variables.get(m[2] or m[3], m[0]), text)

    def _text(self, node: Node) -> str:
        return self._source[node.start_byte : node.end_byte].decode(errors="replace")


def _why_unread(command: ShellCommand, powershell: str | None) -> str:
    program = command.words[0]
    if powershell == "":
        return "an encoded PowerShell command"
    if command.arguments.program.lower() in ("cmd", "start-process"):
        return "a command for cmd.exe" if command.arguments.program.lower() == "cmd" else "a process started apart"
    if powershell and re.fullmatch(r"\$\w+|\$\([^;\n]*\)", powershell):
        return "a program named by a variable"
    if "$" not in program and "`" not in program:
        return ""
    outer = command.outer
    is_script_file = outer and outer.arguments.family in ("python", *SHELLS) and "-c" not in outer.arguments.flags
    is_known = is_script_file or re.search(r"[/\\][\w.+-]+$", program)  # as in `$VENV/bin/pytest`
    return "" if is_known else "a program named by a variable"


def _piped_script(command: ShellCommand) -> list[str]:
    """What a shell reads from its input, where the script itself spells that out."""
    if command.arguments.program not in SHELLS or command.arguments.operands or "-n" in command.arguments.flags:
        return []
    return [input_of(command)]
