"""Changes to a file's lines: as a unified diff, and taken back after the file has moved on."""

import re
from collections.abc import Iterator, Sequence

from agmr.app.memory.conflicts import Conflict, ConflictError
from agmr.interp.context.follow import Hunk, follow, hunks

_CONTEXT = 3


def unified_diff(before: str, after: str) -> str:
    """The hunks, without the two lines that name the file."""
    old, new, out = _lines(before), _lines(after), []
    for group in _nearby(hunks(old, new)):
        (i, _, k, _), (_, j, _, n) = group[0], group[-1]
        lead, trail = min(_CONTEXT, i), min(_CONTEXT, len(old) - j)
        out.append(f"@@ -{_span(i - lead, j + trail)} +{_span(k - lead, n + trail)} @@\n")
        at = i - lead
        for i, j, k, n in group:
            for sign, lines in ((" ", old[at:i]), ("-", old[i:j]), ("+", new[k:n])):
                out += [sign + line for line in lines]
            at = j
        out += [f" {line}" for line in old[at : at + trail]]
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in out)


def merged(base: str, wanted: str, now: str, file: str) -> str:
    """`now` with the changes from `base` to `wanted`. Each must find its very lines, or both of its neighbours."""
    if now in (base, wanted):
        return wanted
    old, new, lines = _lines(base), _lines(wanted), _lines(now)
    sure = _followed(old, lines)
    out, at, conflicts = list[str](), 0, []
    for i, j, k, n in hunks(old, new):
        if _stands(sure, i, j):
            out += [*lines[at : sure[i]], *new[k:n]]
            at = sure[i] + j - i
            continue
        start = next(sure[x] for x in range(i - 1, -2, -1) if x in sure) + 1
        end = next(sure[x] for x in range(j, len(old) + 1) if x in sure)
        sides = ("".join(side).replace("\r\n", "\n").rstrip() for side in (old[i:j], lines[start:end], new[k:n]))
        conflicts.append(Conflict(file, "", "the lines that were written have changed since", *sides))
    out += lines[at:]
    if not all(line.endswith("\n") for line in out[:-1]):
        conflicts.append(Conflict(file, "", "the file's end has changed since", old[-1], lines[-1], new[-1]))
    if conflicts:
        raise ConflictError(conflicts)
    return "".join(out)


def was_patched(before: str, after: str, now: str) -> bool:
    """Whether `now` comes from `after`: some change stands in it, and none is missing. git applies all or none."""
    if now in (before, after):
        return now == after
    old, new, lines = _lines(before), _lines(after), _lines(now)
    olds, news = _followed(old, lines), _followed(new, lines)
    by_old, by_new, votes = set(olds.values()), set(news.values()), set()
    for i, j, k, n in hunks(old, new):
        came = any(y in news and news[y] not in by_old and new[y].strip() for y in range(k, n))
        stayed = any(x in olds and olds[x] not in by_new and old[x].strip() for x in range(i, j))
        votes.add(_stands(news, k, n) - _stands(olds, i, j) or came - stayed)
    return 1 in votes and -1 not in votes


def _followed(old: Sequence[str], new: Sequence[str]) -> dict[int, int]:
    return {-1: -1, len(old): len(new)} | follow(old, new)


def _stands(sure: dict[int, int], start: int, end: int) -> bool:
    """Whether some lines are still together; or for none, their neighbours."""
    needed = range(start, end) if start < end else range(start - 1, start + 1)
    return all(x in sure for x in needed) and sure[needed[-1]] - sure[needed[0]] == len(needed) - 1


def _lines(text: str) -> list[str]:
    """As git cuts them: a form feed or a lone carriage return ends none."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _nearby(changes: Iterator[Hunk]) -> Sequence[list[Hunk]]:
    groups: list[list[Hunk]] = []
    for hunk in changes:
        if groups and hunk[0] - groups[-1][-1][1] <= 2 * _CONTEXT:
            groups[-1].append(hunk)
        else:
            groups.append([hunk])
    return groups


def _span(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (start < end)},{end - start}"
