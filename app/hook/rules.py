"""The checks that act on an agent in the project of the current folder."""

from collections import Counter
from contextlib import suppress
from pathlib import Path

from agmr.app.hook.session import Rule
from agmr.app.setup.judges import Judges
from agmr.app.setup.project import RULE_FILES, Project, read_rules
from agmr.app.setup.settings import DEFAULT_STORE
from agmr.cache.audits import Audits
from agmr.interp.audit.check_files import FILE_NAME
from agmr.interp.audit.check_records import file_of, rule_key
from agmr.interp.errors import StoreError
from agmr.interp.records import Memory


def rules_in_force(agent: str) -> tuple[list[Rule], list[str]]:
    """Also the files on which they depend. A hook is not shown what the agent says on the way, so it waits for none."""
    files, broken = Project(Path.cwd()).rule_files(agent), Counter[str]()
    segments, audits = read_rules(list(files)), Audits(reports := Path(DEFAULT_STORE, "audits"))
    checker = Judges().panel(segments, files).checker(Memory("", "", tuple(segments)))
    with suppress(StoreError):
        broken.update({rule_key(r.text): len(r.broken) for id_ in audits.ids()[:1] for r in audits.get(id_).rules})
    rules = [
        Rule(check, segment.source, checker.scope_of(segment), broken[check.rule])
        for segment in segments
        for check in checker.checks_of(segment)
        if all(deed.verb != "say" for deed in check.need)
    ]
    read = [Path(name) for name in (RULE_FILES[agent][0], *files, *map(file_of, segments))]
    watched = {*read, *(path.with_name(FILE_NAME) for path in read), reports / "reports"}
    return rules, [str(path.absolute()) for path in watched]
