"""An episode that is stored without C, and the ids of its actions, on which C can be measured later."""

from dataclasses import dataclass

from agmr.cache.files import publish
from agmr.cache.hdf5 import encode_episode
from agmr.cache.store import Store
from agmr.interp.agent.unmeasured import ActionIds
from agmr.interp.records import Analysis


@dataclass(frozen=True)
class _Actions:
    ids: ActionIds


def put_unmeasured(store: Store, analysis: Analysis, action_ids: ActionIds) -> None:
    """If another process has stored this episode in the meantime, that one stays, with its own actions."""
    if publish(store._episode_path(analysis.id), encode_episode(analysis)) and action_ids:
        store.put_checkpoint(f"actions-{analysis.id}", _Actions(action_ids))


def action_ids(store: Store, episode_id: str) -> ActionIds:
    found = store.checkpoint(f"actions-{episode_id}", _Actions)
    return found.ids if found else {}
