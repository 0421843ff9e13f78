"""Programs that run another command: `sudo`, `uv run`, `xargs`, `bash -c`, `find -exec` and the like."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from agmr.interp.audit.acts.arguments import family_of

SHELLS = ("bash", "sh", "zsh", "dash", "ksh", "fish")
_UV = "--with --python -p --project --directory --package --extra --group --env-file --from --with-requirements"
_DOCKER = "-e -u -w -f -v -p --env --user --workdir --file --volume --name --network --entrypoint --env-file"
# A launcher's options that take the next word, and how many operands stand before the command.
_LAUNCHERS: dict[str, tuple[str, int]] = {
    **dict.fromkeys(("nohup", "command", "builtin", "exec", "time", "setsid", "unbuffer", "bunx", "corepack"), ("", 0)),
    **dict.fromkeys(("poetry run", "pipenv run", "pdm run", "hatch run", "rye run", "pipx run"), ("", 0)),
    **dict.fromkeys(("pnpm exec", "pnpm dlx", "yarn dlx", "yarn exec", "npm exec", "bundle exec"), ("", 0)),
    **dict.fromkeys(("uv run", "uvx", "uv tool run"), (_UV, 0)),
    **dict.fromkeys(("sudo", "doas"), ("-u -g -C -D -p --user --group", 0)),
    **dict.fromkeys(("conda run", "mamba run", "micromamba run"), ("-n -p --name --prefix", 0)),
    **dict.fromkeys(("docker exec", "docker compose exec", "docker-compose exec"), (_DOCKER, 1)),
    **dict.fromkeys(("docker run", "docker compose run", "docker-compose run"), (_DOCKER, 1)),
    "kubectl exec": ("-n -c --namespace --container", 1),
    "env": ("-u -C --unset --chdir", 0),
    "nice": ("-n", 0),
    "ionice": ("-c -n", 0),
    "stdbuf": ("-i -o -e", 0),
    "timeout": ("-k -s --kill-after --signal", 1),
    "flock": ("-w", 1),
    "watch": ("-n --interval", 0),
    "xargs": ("-I -n -P -L -d -s -a -E", 0),
    "xvfb-run": ("-s -n", 0),
    "npx": ("-p --package", 0),
    "cross-env": ("", 0),
    "ssh": ("-i -p -o -l -F -J -L -R", 1),
    "eval": ("", 0),
    "git submodule foreach": ("", 0),
}
_JOINS_WORDS = ("ssh", "eval", "watch", "git")  # these hand their words to a shell as one script
_FROM_PYTHON = re.compile(r"""\b(?:os\.system|subprocess\.\w+)\(\s*(?:(["'])(.+?)\1|\[([^\]]+)\])""")
VARIABLE = re.compile(r"[A-Za-z_]\w*=")


def launched(words: tuple[str, ...]) -> Iterator[slice | str]:
    """What the command runs in its turn: some of its words, or a script."""
    family = family_of(words[0])
    if family in (*SHELLS, "su"):
        flags = list(takewhile(lambda word: family == "su" or word[:1] == "-" or word == "pipefail", words[1:]))
        if at := next((n for n, flag in enumerate(flags, 1) if re.fullmatch(r"-[a-z]*c[a-z]*", flag)), 0):
            yield from words[at + 1 : at + 2]
        elif len(flags) + 1 < len(words) and "-n" not in flags:
            yield slice(len(flags) + 1, None)
    elif family in ("python", "coverage"):
        at = _after_options(words, 1 + (family == "coverage"), ("-W", "-X"), 0, stop=("-m", "-c"))
        if at < len(words) and words[at] not in ("-c", "-"):
            yield slice(at + (words[at] == "-m"), None)
        for found in _FROM_PYTHON.finditer(" ".join(words[at + 1 : at + 2]) if "-c" in words[at : at + 1] else ""):
            yield found[2] or re.sub(r""",\s*(?=["'])""", " ", found[3])
    elif family == "uv" and words[(at := _after_options(words, 1, _UV.split(), 0)) :][:1] == ("run",):
        yield slice(_after_options(words, at + 1, _UV.split(), 0), None)
    elif family == "trap":
        yield from words[1:2]
    elif family == "find":
        for at in (n for n, word in enumerate(words) if word in ("-exec", "-execdir", "-ok")):
            yield slice(at + 1, next((n for n in range(at, len(words)) if words[n] in (";", "+")), None))
    elif name := launcher_of(words):
        if family == "command" and {"-v", "-V"} & set(words[1:2]):
            return
        valued, operands = _LAUNCHERS[name]
        at = _after_options(words, len(name.split()), valued.split(), operands)
        yield " ".join(words[at:]) if family in _JOINS_WORDS else slice(at, None)


def launcher_of(words: Sequence[str]) -> str:
    names = (" ".join([family_of(words[0]), *words[1:n]]) for n in (1, 2, 3))
    return next((name for name in names if name in _LAUNCHERS), "")


def _after_options(
    words: Sequence[str], at: int, valued: Sequence[str], operands: int, stop: Sequence[str] = ()
) -> int:
    while at < len(words) and words[at] not in stop:
        if words[at].startswith("-") and words[at] != "-":
            at += words[at] in valued
        elif not VARIABLE.match(words[at]):
            if not operands:
                break
            operands -= 1
        at += 1
    return at
