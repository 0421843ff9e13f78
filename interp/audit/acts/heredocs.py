"""Here-documents that the grammar misreads: before the program, after `-F -`, before a `;`, or two on a line."""

import re

_UNUSUAL = re.compile(rb"(?:^|[;&|(]|(?:-[Ff]|--file) -)[ \t]*<<|<<[^\n]{1,500}(?:<<|;)", re.MULTILINE)
_TOKEN = re.compile(
    rb"""\\.|'[^']*'|"(?:[^"\\]|\\.)*+"|(?<!\S)#[^\n]*|<<<|<<-?[ \t]*(['"]?)\\?(?P<end>[\w.-]+)\1|\n""", re.DOTALL
)


def may_be_misread(source: bytes) -> bool:
    return b"<<" in source and bool(_UNUSUAL.search(source))


def without_heredocs(source: bytes) -> tuple[bytes, dict[int, str]]:
    """A script of the same length with a plain redirect for each here-document, and the body at each such byte."""
    plain, bodies, waiting, at = bytearray(source), dict[int, str](), list[re.Match[bytes]](), 0
    while token := _TOKEN.search(source, at):
        at = token.end()
        if token["end"]:
            waiting.append(token)
        while token[0] == b"\n" and waiting:
            opening = waiting.pop(0)
            end = re.compile(rb"^\t*%b$\n?" % re.escape(opening["end"]), re.MULTILINE).search(source, at)
            if not end:
                return bytes(plain), bodies
            bodies[opening.start()] = source[at : end.start()].decode(errors="replace")
            plain[opening.start() : opening.end()] = b"<".ljust(len(opening[0]), b"_")
            plain[at : end.end()] = b" " * (end.end() - at)
            at = end.end()
    return bytes(plain), bodies
