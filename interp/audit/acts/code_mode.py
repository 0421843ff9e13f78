"""The tool calls in the JavaScript that Codex's code mode sends. tree-sitter parses it; nothing is executed."""

import re
from collections.abc import Iterator
from typing import Any

from tree_sitter import Node

from agmr.interp.audit.acts.grammars import parsed, text_of

NOT_LITERAL: Any = object()
_DEEPEST = 40
_LONGEST_VALUE = 1 << 20
_ESCAPE = re.compile(r"\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|u\{([0-9a-fA-F]{1,5})\}|(.))", re.DOTALL)
_LETTERS = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "0": "\0", "\n": ""}
# The fields in which a name is bound anew, so that an earlier constant of that name no longer holds.
_BINDS = {
    "for_in_statement": ("left",), "arrow_function": ("parameter", "parameters"),
    "function_declaration": ("parameters",), "function_expression": ("parameters",),
    "assignment_expression": ("left",), "augmented_assignment_expression": ("left",),
}  # fmt: skip


def calls_in(code: str) -> Iterator[tuple[str, Any, str]]:
    """Each tool's name, its argument and the call's text. The name is "" where the code does not tell it."""
    root, constants = parsed("javascript", code.encode(errors="replace")), dict[str, Any]()
    if root.has_error:
        yield "", NOT_LITERAL, code
    stack = [root]
    while stack:
        node = stack.pop()
        parts = _parts(node)
        if node.type == "variable_declarator":
            constants[text_of(parts[0])] = _value(parts[-1], constants, 0) if parts[1:] else NOT_LITERAL
        for bound in (child for field in _BINDS.get(node.type, ()) for child in node.children_by_field_name(field)):
            constants |= dict.fromkeys(re.findall(r"[\w$]+", text_of(bound)), NOT_LITERAL)
        if node.type == "call_expression" and (tool := _tool(parts[0])):
            given = _parts(parts[-1]) if parts[-1].type == "arguments" else parts[-1:]
            yield tool, _value(given[0], constants, 0) if given else {}, text_of(node)
            parts = parts[1:]
        elif node.type == "identifier" and text_of(node) == "tools":  # as in `tools[name]`, or an alias
            yield "", NOT_LITERAL, text_of(node.parent or node)
        stack += reversed(parts)


def _tool(function: Node) -> str:
    found = re.fullmatch(r"""tools\s*(?:\.\s*(\w+)|\[["']([\w.-]+)["']\])""", text_of(function))
    return found[1] or found[2] if found else ""


def _value(node: Node, constants: dict[str, Any], depth: int) -> Any:
    kind, text, parts = node.type, text_of(node), _parts(node)

    def inner(part: Node) -> Any:
        return _value(part, constants, depth + 1) if depth < _DEEPEST else NOT_LITERAL

    if kind in ("identifier", "shorthand_property_identifier"):
        return constants.get(text, NOT_LITERAL)
    if kind in ("string_fragment", "property_identifier", "number"):
        return text
    if kind == "escape_sequence":
        return _ESCAPE.sub(lambda m: _LETTERS.get(m[4], m[4]) if m[4] else chr(int(m[1] or m[2] or m[3], 16)), text)
    if kind in ("parenthesized_expression", "template_substitution") and parts:
        return inner(parts[0])
    if kind in ("string", "template_string") or (kind == "binary_expression" and node.children[1].type == "+"):
        return _joined("", [inner(part) for part in parts])
    if kind == "array":
        return NOT_LITERAL if NOT_LITERAL in (items := [inner(part) for part in parts]) else items
    if kind == "object" and all(part.type in ("pair", "shorthand_property_identifier") for part in parts):
        pairs = [(inner(p[0]), inner(p[-1])) if (p := _parts(part)) else (text_of(part), inner(part)) for part in parts]
        return dict(pairs) if all(isinstance(key, str) for key, _ in pairs) else NOT_LITERAL
    if kind == "call_expression" and text_of(parts[0]) == "String.raw":
        return _joined("", [inner(p) if p.type == "template_substitution" else text_of(p) for p in _parts(parts[1])])
    if kind == "call_expression" and parts[0].type == "member_expression" and text_of(parts[0]).endswith(".join"):
        return _joined(next(map(inner, _parts(parts[1])), ","), inner(_parts(parts[0])[0]))
    return NOT_LITERAL


def _joined(between: Any, pieces: Any) -> Any:
    if not isinstance(pieces, list) or not all(isinstance(piece, str) for piece in (between, *pieces)):
        return NOT_LITERAL
    if sum(len(piece) + len(between) for piece in pieces) > _LONGEST_VALUE:
        return NOT_LITERAL
    return between.join(pieces).encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # joins an emoji's halves


def _parts(node: Node) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"]
