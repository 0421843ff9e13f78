"""The commands that a shell script runs, in order. tree-sitter parses it; nothing is executed."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from agmr.interp.audit.acts.launchers import SHELLS, VARIABLE, launched
from agmr.interp.audit.acts.records import FileAct, ShellCommand, Touch

_BASH = Language(tree_sitter_bash.language())
_DEEPEST = 40  # of substitutions, subshells and launchers inside each other
_MOST_VALUES = 20
_LONGEST_VALUE = 1000  # so that `a=$a$a`, repeated, cannot fill the memory
_REDIRECTS: dict[str, FileAct] = {">": "write", ">|": "write", "&>": "write", ">>": "edit", "&>>": "edit", "<": "read"}
_SUBSHELLS = ("subshell", "command_substitution", "process_substitution")


@lru_cache(maxsize=4096)
def commands_in(script: str, folder: str = "") -> tuple[tuple[ShellCommand, ...], str]:
    """The commands, and the folder in which the script leaves the shell."""
    shell = _Shell(folder, [], None)
    shell.run(script, 0)
    return tuple(shell.found), shell.folder


def joined(folder: str, path: str) -> str:
    return posixpath.normpath(path if path.startswith(("~", "$")) else posixpath.join(folder, path))


class _Shell:
    def __init__(self, folder: str, found: list[ShellCommand], outer: ShellCommand | None) -> None:
        self.folder, self.found, self._outer = folder, found, outer
        self._before, self._in_loop = folder, outer is not None
        self._variables = {"HOME": "~", "PWD": "."}
        self._functions: dict[str, Node] = {}
        self._redirected: dict[int, Node] = {}  # a command's id, and the statement that holds its redirects
        self._piped: set[int] = set()

    def run(self, script: str, depth: int) -> None:
        self._walk([Parser(_BASH).parse(script.encode(errors="replace")).root_node], depth)

    def _walk(self, nodes: Sequence[Node], depth: int) -> None:
        stack = list(reversed(nodes)) if depth < _DEEPEST else []  # a long chain is a deep tree, so no recursion
        while stack:
            node = stack.pop()
            kind, children = node.type, node.named_children
            if kind == "command":
                self._command(node, depth)
            elif kind in _SUBSHELLS:
                folder = self.folder
                self._walk(children, depth + 1)
                self.folder = folder
            elif kind == "for_statement" and not self._in_loop:
                self._loop(node, depth)
            elif kind == "function_definition":
                self._functions[_text(children[0])] = children[-1]
            else:
                self._note(node)
                stack += reversed(children)

    def _loop(self, node: Node, depth: int) -> None:
        """The body is read for each listed value. An inner loop's is read for its first, or the work would multiply."""
        values = node.children_by_field_name("value")
        self._walk(values, depth + 1)
        self._in_loop = True
        for value in [self._word(value) for value in values[:_MOST_VALUES]] or ["*"]:
            self._variables[_text(node.named_children[0])] = value[:_LONGEST_VALUE]
            self._walk(node.children_by_field_name("body"), depth + 1)
        self._in_loop = False

    def _note(self, node: Node) -> None:
        """What a node that is no command means for the commands inside or after it."""
        children = node.named_children
        if node.type == "pipeline":
            self._piped.update(child.id for child in children if child.prev_sibling)
        elif node.type == "redirected_statement":
            last = children[0]
            while last.type in ("list", "pipeline", "negated_command"):
                last = last.named_children[-1]
            if last.type == "command":
                self._redirected[last.id] = node
                self._piped.update([last.id] if node.id in self._piped else [])
            elif redirects := self._redirects(children)[0]:
                self._add(ShellCommand((), (), _text(node), node.start_byte, self.folder, redirects=redirects), 0)
        elif node.type in ("variable_assignment", "for_statement") and (value := node.child_by_field_name("value")):
            self._variables[_text(children[0])] = self._word(value)[:_LONGEST_VALUE]

    def _command(self, node: Node, depth: int) -> None:
        fed_by = self.found[-1] if node.id in self._piped and self.found else None
        count = len(self.found)
        self._walk([child for child in node.named_children if child.type != "variable_assignment"], depth + 1)
        if len(self.found) > count and not fed_by:
            fed_by = self.found[-1]  # as in `bash <(curl ...)`
        assignments = [child for child in node.named_children if child.type == "variable_assignment"]
        self._walk([value for child in assignments for value in child.named_children], depth + 1)
        whole = self._redirected.get(node.id, node)
        redirects, more, stdin = self._redirects(node.named_children + (whole.named_children if whole != node else []))
        parts = [*node.children_by_field_name("name"), *node.children_by_field_name("argument"), *more]
        text = (whole.text or b"")[node.start_byte - whole.start_byte :].decode(errors="replace")
        quote = text.partition("\n")[0] if stdin and whole != node else text
        words, variables = tuple(map(self._word, parts)), tuple(map(self._word, assignments))
        typed = tuple(map(_text, parts))
        if typed and typed[0].startswith("$") and " " in words[0]:  # a variable that holds a whole command
            words = typed = (*words[0].split(), *words[1:])
        command = ShellCommand(words, typed, quote, node.start_byte, self.folder, variables, redirects, stdin)
        self._add(replace(command, fed_by=fed_by), depth)
        if words and words[0] in ("cd", "pushd", "popd"):
            target = "-" if words[0] == "popd" else words[-1] if words[1:] else "~"
            self.folder, self._before = self._before if target == "-" else joined(self.folder, target), self.folder
        elif words and words[0] in self._functions:
            self._walk([self._functions.pop(words[0])], depth + 1)

    def _add(self, command: ShellCommand, depth: int) -> None:
        if self._outer and not command.outer:
            command = replace(command, outer=self._outer, quote=self._outer.quote, start=self._outer.start)
        self.found.append(command)
        if not command.words or depth >= _DEEPEST:
            return
        for inner in list(launched(command.words)) or _piped_script(command):
            if isinstance(inner, str):
                _Shell(self.folder, self.found, command).run(inner, depth + 1)
            elif words := command.words[inner]:
                variables = (*command.variables, *filter(VARIABLE.match, command.words[: inner.start]))
                part = replace(command, words=words, typed=command.typed[inner], variables=variables, redirects=())
                self._add(replace(part, outer=command), depth + 1)

    def _redirects(self, nodes: Sequence[Node]) -> tuple[tuple[Touch, ...], list[Node], str]:
        """The files, the command's words that follow a redirect, and the text of a here-document."""
        files, words, stdin = list[Touch](), list[Node](), ""
        for node in (redirect for top in nodes for redirect in (top, *top.children_by_field_name("redirect"))):
            if node.type == "file_redirect" and (targets := node.children_by_field_name("destination")):
                kind = next((_REDIRECTS[child.type] for child in node.children if child.type in _REDIRECTS), None)
                files += [(kind, self._word(targets[0]))] if kind else []
                words += targets[1:]
            elif node.type == "heredoc_redirect":
                stdin = "".join(_text(child) for child in node.named_children if child.type == "heredoc_body")
                words += node.children_by_field_name("argument")
            elif node.type == "herestring_redirect" and node.named_children:
                stdin = self._word(node.named_children[-1])
        return tuple(dict.fromkeys(files)), words, stdin

    def _word(self, node: Node) -> str:
        """Without its quotes, and with the variables that the script itself has set."""
        text = _text(node)
        if node.type in ("command_name", "concatenation", "variable_assignment"):
            return "".join(map(self._word, node.children))
        if node.type in ("raw_string", "ansi_c_string"):
            return text.removeprefix("$")[1:-1]
        if node.type not in ("string", "word", "simple_expansion", "expansion"):
            return text
        text, escaped = (text[1:-1], r'["\\$`]') if node.type == "string" else (text, ".")
        return re.sub(
            rf"\\({escaped})|\$(\w+)|\$\{{(\w+)\}}", lambda m: m[1] or self._variables.get(m[2] or m[3], m[0]), text
        )


def _piped_script(command: ShellCommand) -> list[str]:
    """What a shell reads from its input, where the script itself spells that out."""
    if command.arguments.program not in SHELLS or command.arguments.operands or "-n" in command.arguments.flags:
        return []
    source = command.fed_by
    if source and source.arguments.program in ("echo", "printf"):
        return [" ".join(source.arguments.operands).replace("\\n", "\n")]
    return [command.stdin or (source.stdin if source and source.arguments.program == "cat" else "")]


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")
