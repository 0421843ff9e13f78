"""Token sequences merged into a tree, so that a prefix that several share is read once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from agmr.interp.context.external import is_external
from agmr.interp.records import Ints, Reading


@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes are tokens, in depth-first order. So node j is i or an ancestor of i exactly if j <= i < end[j]."""

    token: Ints
    position: Ints
    parent: Ints  # -1 for a first token
    end: Ints
    segment: Ints  # -1 outside the memory
    reached: Ints  # 1 where the node's attention takes the bias
    hidden: Ints  # [node, 2]: the start and stop of the positions that it cannot attend to
    picks: list[Ints]  # for each reading, the node that predicts each of its picks

    @classmethod
    def of(cls, readings: Sequence[Reading]) -> "Tree":
        paths = [token_rows(reading) for reading in readings]
        nodes, parents = list[np.ndarray](), list[int]()
        picks, previous, stack = [np.zeros(0, np.int64)] * len(paths), paths[0][:0], list[int]()
        for number in sorted(range(len(paths)), key=lambda n: paths[n].tobytes()):
            path = paths[number]
            same = (path[: len(previous)] == previous[: len(path)]).all(axis=1)
            del stack[int(np.append(same, False).argmin()) :]
            nodes.append(path[len(stack) :])
            for _ in nodes[-1]:
                parents.append(stack[-1] if stack else -1)
                stack.append(len(parents) - 1)
            picks[number], previous = np.array([stack[p - 1] for p, _ in readings[number].picks], np.int64), path
        ends = list(range(1, len(parents) + 1))
        for node, parent in reversed(list(enumerate(parents))):
            if parent >= 0:
                ends[parent] = max(ends[parent], ends[node])
        token, position, segment, reached = (rows := np.concatenate(nodes))[:, :4].T
        return cls(token, position, np.array(parents), np.array(ends), segment, reached, rows[:, 4:], picks)

    def path(self, node: int) -> Ints:
        """The node's ancestors and the node, by position."""
        return np.flatnonzero(node < self.end[: node + 1])

    def chunks(self, nodes: Ints, size: int, branching: bool) -> Iterator[Ints]:
        """The ascending `nodes` in groups. Without `branching`, each is a plain run of tokens that see alike."""
        apart = (self.parent[nodes[1:]] != nodes[:-1]) | np.diff(self.hidden[nodes], axis=0).any(axis=1)
        breaks = np.flatnonzero(apart)[: 0 if branching else None] + 1
        for run in np.split(nodes, breaks):
            yield from (run[start : start + size] for start in range(0, len(run), size))

    def sight(self, chunk: Ints) -> tuple[Ints, np.ndarray]:
        """The other nodes that a chunk attends to, and which of them and of its own each row sees."""
        every = np.arange(chunk[-1] + 1)
        sees = (every <= chunk[:, None]) & (chunk[:, None] < self.end[every])
        past = np.setdiff1d(np.flatnonzero(sees.any(axis=0)), chunk)
        keys, (start, stop) = np.concatenate([past, chunk]), self.hidden[chunk].T[:, :, None]
        return past, sees[:, keys] & ((self.position[keys] < start) | (stop <= self.position[keys]))

    def depends_on_bias(self) -> np.ndarray:
        """Which nodes' states change with some segment's bias."""
        behind = np.zeros(len(self.token) + 1, bool)  # the last entry stands for no parent
        for node, (parent, segment) in enumerate(zip(self.parent.tolist(), self.segment.tolist(), strict=True)):
            behind[node] = behind[parent] or segment >= 0
        return np.asarray(behind[:-1] & (self.reached == 1))


def token_rows(reading: Reading) -> Ints:
    """A row of (token, position, segment, reached, *hidden) for each token up to the last that predicts a pick."""
    length = max(position for position, _ in reading.picks)
    segment, position = np.full(length, -1), np.arange(length)
    for row, span in enumerate(reading.spans):
        segment[span.start : span.stop] = row
    ids = reading.ids[:length]
    reached = (position >= reading.reach) & ~np.array(list(map(is_external, ids)))  # stored keys take no bias
    hidden = reached * reading.hidden.start, reached * reading.hidden.stop
    return np.stack([np.array(ids), position, segment, reached, *hidden], axis=1)
