"""Notice that a log or its rules differ from those of an episode in the store."""

from collections.abc import Collection, Iterable
from contextlib import suppress

from agmr.cache.hdf5 import Summary
from agmr.cache.store import Store
from agmr.interp.errors import InputError, StoreError
from agmr.interp.records import Episode


def changes_since(log: Episode, listed: Iterable[Summary], store: Store) -> list[str]:
    """Notes on the newest `listed` episode with this log's name and task. Its findings are about what it holds."""
    alike = (s for s in listed if (s.origin, s.task) == (log.origin, log.task.id) and log.origin != "messages")
    with suppress(StoreError):
        if last := next((s for s in alike if log.task.description.startswith(s.description)), None):
            then, said = store.get(last.id).episode, list[str]()
            pairs = enumerate(zip(then.steps, log.steps, strict=False))
            # The last step of a session that was still going on had no reply yet.
            differing = (
                t for t, (a, b) in pairs if a.action != b.action or not b.observation.startswith(a.observation)
            )
            if (t := next(differing, None)) is not None:
                said.append(f"the log has changed from step {t} on")
            elif (had := _turns(then)) != _turns(log):
                said.append(f"the log has changed from {had} turns to {_turns(log)}")
            if then.memory.name == log.memory.name and then.memory.version != log.memory.version:
                said.append("the rules have changed")
            return [f"{change} since episode {last.id}, whose findings stay with that one" for change in said]
    return []


def require_unchanged(log: Episode, files: Collection[str], source: str, store: Store) -> None:
    """What the audit or episode `source` knows of a log, which is in one of these files, must still be true of it."""
    if source in store:
        then = store.get(source).episode
        rules = {segment.id: segment.text for segment in then.memory.segments}
        if [step.action for step in log.steps[: len(then.steps)]] != [step.action for step in then.steps]:
            raise InputError(f"{log.origin} has changed since episode {source}. Analyze the log again.")
    else:
        found = ((breach, rule) for rule in store.audits.get(source).rules for breach in rule.broken)
        own = [pair for pair in found if pair[0].log in files and pair[0].episode in ("", log.task.id)]
        rules = {breach.segment or rule.id: rule.text for breach, rule in own}
        for breach, _ in own:
            breach.require_in(log)
    now = {segment.id: segment.text.split() for segment in log.memory.segments}
    if any(now.get(id_) != text.split() for id_, text in rules.items()):
        raise InputError("the rule file has changed since then. Audit the log again.")


def _turns(episode: Episode) -> int:
    return sum(message.role == "assistant" for message in episode.messages)
