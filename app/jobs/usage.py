"""Each rule's use in a store's episodes, beside its breaches in the store's audits."""

from collections.abc import Sequence
from dataclasses import dataclass

from agmr.app.setup.settings import DEFAULT_STORE, PathLike
from agmr.cache.files import each_that_opens
from agmr.cache.store import Store, as_store
from agmr.interp.audit.report import Audit, RuleAudit
from agmr.interp.context.identity import RuleKey, keys_of
from agmr.interp.errors import InputError
from agmr.interp.evidence.usage import RuleUsage, rule_usage
from agmr.interp.records import REPLAY


@dataclass(frozen=True, kw_only=True)
class Usage(RuleUsage):
    """`status`, `applied` and `broken` are from the newest audit that has the rule. The last two count steps."""

    status: str
    applied: int | None
    broken: int | None

    @property
    def verdict(self) -> str:
        """What to make of a rule that got no attention. One that was kept all the same may be doing its work.

        A proxy's attention says nothing of what the agent used.
        """
        unused = {"broken": "ignored", "never applied": "dead weight", "not judged": "unused"}
        return "" if self.proxy or any(self.used.values()) else unused.get(self.status, "")


def usage(
    episodes: Sequence[str] = (), *, origin: str | None = None, store: PathLike | Store = DEFAULT_STORE
) -> list[Usage]:
    """Over the `episodes` with these ids, or else over all in the store, or all from one `origin`."""
    opened = as_store(store)
    ids = episodes or [
        e.id for e in reversed(opened.episodes()) if (e.origin == origin if origin else e.origin != REPLAY)
    ]
    if not ids:
        hint = f" from {origin}; `agmr store list` shows them all" if origin else "; `agmr analyze LOG` makes some"
        raise InputError(f"{opened.path} has no episodes{hint}")
    audited: dict[RuleKey, RuleAudit] = {}
    for audit in each_that_opens(opened.audits.get, opened.audits.ids()):
        audited = _by_key(audit) | audited
    found = []
    for rule in rule_usage(each_that_opens(opened.get, ids)):
        judged = audited.get((rule.heading, " ".join(rule.text.split()), rule.twin))
        if judged and judged.status != "not judged":
            found.append(Usage(**vars(rule), status=judged.status, applied=judged.applied, broken=len(judged.broken)))
        else:
            found.append(Usage(**vars(rule), status="not judged", applied=None, broken=None))
    return found


def _by_key(audit: Audit) -> dict[RuleKey, RuleAudit]:
    return dict(zip(keys_of((rule.heading, rule.text) for rule in audit.rules), audit.rules, strict=True))
