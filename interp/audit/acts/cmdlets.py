"""PowerShell's file cmdlets as the POSIX commands that do the same, so that one check serves both shells."""

import posixpath
from dataclasses import replace

from agmr.interp.audit.acts.records import ShellCommand

# The POSIX command, the parameters that may be given by position, and the aliases.
_CMDLETS = {
    "Remove-Item": ("rm", "path", "rm ri del erase rd rmdir"),
    "Copy-Item": ("cp", "path destination", "cp copy cpi"),
    "Move-Item": ("mv", "path destination", "mv move mi"),
    "Rename-Item": ("mv", "path newname", "ren rni"),
    "New-Item": ("touch", "path", "ni"),
    "Get-Content": ("cat", "path", "cat gc type"),
    "Get-ChildItem": ("ls", "path filter", "ls dir gci"),
    "Select-String": ("grep", "pattern path", "sls"),
    "Set-Content": ("tee", "path value", "sc"),
    "Add-Content": ("tee -a", "path value", "ac"),
    "Clear-Content": ("truncate", "path", "clc"),
    "Out-File": ("tee", "path", ""),
    "Tee-Object": ("tee", "path", "tee"),
    "Set-Location": ("cd", "path", "cd chdir sl"),
    "Push-Location": ("pushd", "path", "pushd"),
    "Pop-Location": ("popd", "", "popd"),
    "Write-Output": ("echo", "path", "echo write"),
    "Invoke-Expression": ("pwsh -c", "path", "iex"),
}
NAMES = {alias: name for name, (_, _, aliases) in _CMDLETS.items() for alias in (name.lower(), *aliases.split())}
_SWITCHES = "recurse force append whatif raw nonewline passthru confirm verbose simplematch casesensitive wait file"
_VALUED = "path literalpath filepath command inputobject destination name newname value itemtype type pattern"
_AS_FLAGS = {"recurse": "-r", "force": "-f", "append": "-a", "whatif": "--dry-run"}


def as_posix(command: ShellCommand) -> ShellCommand | None:
    if command.words[0] not in _CMDLETS:
        return None
    program, positions, _ = _CMDLETS[command.words[0]]
    given, loose, rest = dict[str, str](), list[str](), iter(command.words[1:])
    for word in rest:
        if word[:1] == "-" and word[1:2].isalpha():
            start, colon, value = word[1:].partition(":")
            start = start.lower()  # any start of a parameter's name stands for it
            name = next((name for name in f"{_SWITCHES} {_VALUED}".split() if name.startswith(start)), start)
            given[name] = value if colon or name in _SWITCHES.split() else next(rest, "")
        else:
            loose.append(word)
    for name in ("literalpath", "filepath", "command", *(["inputobject"] if program == "echo" else [])):
        given |= {"path": given.pop(name)} if name in given else {}
    given |= zip([name for name in positions.split() if name not in given], loose, strict=False)
    paths = [posixpath.join(given.get("path", ""), given["name"])] if "name" in given else [given.get("path", "")]
    if program not in ("echo", "pwsh -c"):
        paths = [path.strip(" '\"").replace("\\", "/") for path in paths[0].split(",")]
    if "newname" in given:
        given["destination"] = posixpath.join(posixpath.dirname(paths[0]), given["newname"])
    if given.get("itemtype", given.get("type", "")).lower().startswith("d"):
        program = "mkdir"
    flags = [flag for name, flag in _AS_FLAGS.items() if given.get(name, "$false") != "$false" and program != "grep"]
    words = tuple(filter(None, [*program.split(), *flags, given.get("pattern"), *paths, given.get("destination")]))
    stdin = given.get("value") or given.get("inputobject") or command.stdin
    return replace(command, words=words, typed=words, stdin=stdin, outer=command, link=";")
