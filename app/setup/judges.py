"""Who judges: the checks and the endpoint that a command's options name."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agmr.app.setup.endpoints import open_endpoint
from agmr.app.setup.settings import PathLike
from agmr.cache.store import Store
from agmr.interp.audit.check_files import FILE_NAME, read_checks
from agmr.interp.audit.check_records import Texts, file_of
from agmr.interp.audit.llm_judge import LLMJudge
from agmr.interp.audit.panel import Panel
from agmr.interp.endpoint.client import Endpoint
from agmr.interp.errors import InputError
from agmr.interp.importers.rule_files import read_rule_files
from agmr.interp.records import Segment

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Judges:
    """`checks` takes the place of the files of checks beside the rules. The `endpoint` judges what no check can."""

    checks: PathLike | None = None
    endpoint: Endpoint | None = None

    @classmethod
    def named(
        cls,
        checks: PathLike | None,
        endpoint: str | Endpoint | None,
        model: str | None,
        options: Mapping[str, Any] | None,
        store: Store | None,
    ) -> "Judges":
        if isinstance(endpoint, Endpoint) or not (endpoint or model or options):
            return cls(checks, endpoint or None)
        return cls(checks, open_endpoint(endpoint, model, options or {}, store))

    def panel(
        self, rules: Sequence[Segment], files: Mapping[str, Texts] = {}, noted: Callable[[str], object] = _log.warning
    ) -> Panel:
        """`files` are rule files, each with any folder that it is limited to. The rules' own files are added."""
        names = dict.fromkeys([*sorted(files, key=files.__getitem__), *filter(os.path.isfile, map(file_of, rules))])
        beside = dict.fromkeys(Path(name).with_name(FILE_NAME) for name in names)
        paths = [path for path in beside if path.is_file()] if self.checks is None else [Path(self.checks)]
        checks, scopes = [check for path in paths for check in read_checks(path, rules, noted)], dict[str, Texts]()
        for name in (name for name in names if name not in scopes):
            with suppress(InputError):  # a stored episode's file may have been emptied since
                loaded = read_rule_files([name])  # what a limited file imports is limited too
                scopes = {file.name: loaded[0].scope or files.get(name, ()) for file in loaded} | scopes
        return Panel(checks, LLMJudge(self.endpoint) if self.endpoint else None, scopes)
