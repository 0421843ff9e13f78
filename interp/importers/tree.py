"""Logs whose entries name their parents, and so form trees: a rewind or an edited prompt starts a new branch."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Node:
    """`parent` is None for a root. `thread` tells apart agents that write to one file. `acts` marks a model's turn."""

    id: str
    parent: str | None
    acts: bool
    thread: str = ""


def branches(nodes: Sequence[Node]) -> list[tuple[list[int], list[int]]]:
    """For each tree with a turn in it: the indexes of the branch on which the model last acted, and of all its nodes.

    A node whose parent the file lacks follows the node before it in its thread. A node written twice counts once.
    """
    index: dict[str, int] = {}
    latest: dict[str, int] = {}
    parents: dict[int, int | None] = {}
    roots: dict[int, int] = {}
    trees: dict[int, list[int]] = {}
    for n, node in enumerate(nodes):
        if node.id and node.id in index:
            continue
        parent = index.get(node.parent) if node.parent else None
        if node.parent is not None and parent is None:
            parent = latest.get(node.thread)
        elif parent is not None and nodes[parent].thread != node.thread:
            parent = None
        parents[n], roots[n] = parent, n if parent is None else roots[parent]
        index[node.id] = latest[node.thread] = n
        trees.setdefault(roots[n], []).append(n)
    last_child = {parent: n for n, parent in parents.items()}
    found = []
    for members in trees.values():
        leaf = next((n for n in reversed(members) if nodes[n].acts), None)
        while leaf is not None and leaf in last_child:
            leaf = last_child[leaf]
        path = []
        while leaf is not None:
            path.append(leaf)
            leaf = parents[leaf]
        found += [(path[::-1], members)] if path else []
    return found
