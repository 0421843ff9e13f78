"""tree-sitter's grammars, each loaded when it is first needed."""

from functools import cache
from importlib import import_module
from typing import Literal

from tree_sitter import Language, Node, Parser

Grammar = Literal["bash", "javascript", "pwsh"]


def parsed(grammar: Grammar, source: bytes) -> Node:
    return Parser(_language(grammar)).parse(source).root_node


def text_of(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


@cache
def _language(grammar: Grammar) -> Language:
    return Language(import_module(f"tree_sitter_{grammar}").language())
