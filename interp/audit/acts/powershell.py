"""The commands of a PowerShell script, in order. tree-sitter parses it; nothing is executed."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from agmr.interp.audit.acts.arguments import family_of
from agmr.interp.audit.acts.cmdlets import NAMES
from agmr.interp.audit.acts.grammars import parsed
from agmr.interp.audit.acts.records import ShellCommand, Touch, Unread

# The grammar rejects a lone `--`, and some lists of bare words. Read as parts of words, they parse.
_MISREAD = re.compile(rb"(?<=\s-)-(?=\s)|(?<=[\w'\"]),(?=[\w.])")
_HIDES_STATUS = ("statement_block", "script_block", "parenthesized_expression", "sub_expression", "array_expression")
_FILE_METHOD = re.compile(r"\[(?:System\.)?IO\.\w+\]::(?:Write|Append|Delete|Move|Copy|Create|Replace)", re.IGNORECASE)
_LONGEST_VALUE = 100_000


def script_of(words: tuple[str, ...]) -> str | None:
    """What `pwsh -Command ...` runs. It is "" if that is encoded, and None for any other command."""
    if family_of(words[0]).lower() not in ("powershell", "pwsh"):
        return None
    for at, word in enumerate(map(str.lower, words)):
        if len(word) > 1 and "-command".startswith(word):
            return " ".join(words[at + 1 :]) or None
        if len(word) > 1 and ("-encodedcommand".startswith(word) or "-file".startswith(word)):
            return "" if word[1] == "e" else None
    return " ".join(words[1:]) if words[1:] and not words[1].startswith("-") else None


class PowerShell:
    def __init__(self, script: str) -> None:
        self._script, self._source = script, script.encode(errors="replace") + b"\n"
        self._variables = {"home": "~", "env:userprofile": "~", "pwd": "."}

    def commands(self) -> Iterator[ShellCommand | Unread]:
        root = parsed("pwsh", self._source)
        if root.has_error and (root := parsed("pwsh", _MISREAD.sub(b"x", self._source))).has_error:
            yield Unread("a syntax error", self._script)
        stack, link, piped, hidden_until = [root], ";", "", 0
        while stack:
            node = stack.pop()
            parts = node.named_children
            if node.type in ("&&", "||", "|"):
                link = node.type
            elif node.type in _HIDES_STATUS:
                hidden_until = max(hidden_until, node.end_byte)
            elif node.type == "assignment_expression":
                value = self._word(parts[-1]) if self._text(parts[1]) == "=" else self._text(parts[0])
                self._variables[self._text(parts[0]).lower().lstrip("$")] = value[:_LONGEST_VALUE]
            elif node.type == "pipeline_chain":
                piped = self._word(parts[0]) if parts[1:] and self._text(parts[0])[:1] in "@'\"$" else ""
            elif node.type.startswith("invo") and _FILE_METHOD.match(self._text(node)):
                yield Unread("a .NET call that changes files", self._text(node))
            if node.type == "command" or (node.type == "redirections" and node.parent):
                yield self._command(node, link, piped, node.start_byte >= hidden_until)
                link, piped = ";", ""
            stack += reversed(node.children)

    def _command(self, node: Node, link: str, stdin: str, shows_status: bool) -> ShellCommand:
        typed, words, redirects, end = list[str](), list[str](), list[Touch](), -1
        for part in (p for top in node.children for p in (top.children if top.type == "command_elements" else [top])):
            text = self._text(part)
            if part.type == "redirection":
                if part.children[1:] and (path := self._word(part.children[-1])) != "$null":
                    redirects.append(("edit" if ">>" in self._text(part.children[0]) else "write", path))
            elif text.strip() and part.type != "command_invocation_operator":
                if words and (part.start_byte == end or words[-1].endswith(",")):  # as in `-Path:a`
                    typed[-1], words[-1] = typed[-1] + text, words[-1] + self._word(part)
                else:
                    typed.append(text.strip())
                    words.append(self._word(part))
                end = part.end_byte
        words[:1] = [NAMES.get(word.lower(), word) for word in words[:1]]
        return ShellCommand(
            tuple(words), tuple(typed), self._text(node).strip(), node.start_byte,
            redirects=tuple(redirects), stdin=stdin, link=link, shows_status=shows_status,
        )  # fmt: skip

    def _word(self, node: Node) -> str:
        """Without its quotes, and with the variables that the script itself has set."""
        text = self._text(node).strip()
        if found := re.fullmatch(r"@'\r?\n(.*)\n'@|'((?:[^']|'')*+)'", text, re.DOTALL):
            return found[1] or (found[2] or "").replace("''", "'")
        if found := re.fullmatch(r'@"\r?\n(.*)\n"@|"((?:[^"`]|`.|"")*+)"', text, re.DOTALL):
            text = found[1] or (found[2] or "").replace('""', '"')
        return re.sub(r"`(.)|\$\{?((?:env:)?\w+)\}?", self._expanded, text)

    def _expanded(self, found: re.Match[str]) -> str:
        if found[1]:
            return {"n": "\n", "r": "\r", "t": "\t"}.get(found[1], found[1])
        return self._variables.get(found[2].lower(), found[0])

    def _text(self, node: Node) -> str:
        return self._source[node.start_byte : node.end_byte].decode(errors="replace")
