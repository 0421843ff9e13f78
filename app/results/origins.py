"""Where a stored episode came from, and so how an edit to it can be verified. No model is needed."""

from contextlib import suppress
from dataclasses import dataclass

from agmr.app.setup.settings import ENVIRONMENTS
from agmr.cache.runs import Recipe, Run
from agmr.cache.store import Store
from agmr.interp.errors import StoreError


@dataclass(frozen=True)
class Origin:
    """`recipe` is None for a log, and under policies. No edit may come from a `held_out` episode, a test task's."""

    recipe: Recipe | None = None
    held_out: bool = False

    @property
    def built_in(self) -> str | None:
        """A store may come from anyone, so no code or server that it names is used: the user names the env again."""
        trusted = self.recipe and self.recipe.env in ENVIRONMENTS and not {"url", "tagger"} & self.recipe.options.keys()
        return self.recipe.env if self.recipe and trusted else None


def origin_of(episode_id: str, store: Store) -> Origin:
    found = [(_recipe(run), played) for run in store.runs() if (played := run.played(episode_id))]
    recipes = sorted(
        (recipe for recipe, played in found if recipe and not played.policies), key=lambda recipe: not recipe.env
    )
    return Origin(next(iter(recipes), None), any(played.split == "test" for _, played in found))


def _recipe(run: Run) -> Recipe | None:
    with suppress(StoreError):  # an edit can still be replayed
        return run.spec().recipe
    return None


def share_origin(source: str, episode_id: str, store: Store) -> None:
    """A re-run belongs to the runs of the episode that it repeats."""
    for run in store.runs():
        if played := run.played(source):
            run.add_episode(episode_id, played)
