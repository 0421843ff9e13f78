"""The pool on Ray: an actor for each worker. The driver stores what they return, so no disk is shared."""

import logging
import math
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from functools import partial
from threading import Condition, Thread
from typing import Any, TypeVar
from unittest.mock import patch

from agmr.app.runtime.local import LocalPool
from agmr.app.runtime.pool import Pool, Slot
from agmr.app.runtime.reaper import reaped
from agmr.app.setup.models import ModelSpec, as_model
from agmr.app.setup.plugins import make_env
from agmr.cache.runs import Recipe
from agmr.interp.errors import AgmrError, ClusterError, install_advice

T = TypeVar("T")
_TRIES = 3
_POLL_SECONDS = 1
_UV = "RAY_ENABLE_UV_RUN_RUNTIME_ENV"


@dataclass(frozen=True)
class Share:
    """What each of `workers` gets."""

    workers: int
    cpus: float
    gpus: float


def share_out(nodes: Sequence[Mapping[str, float]], workers: int | None, gpus: float | None = None) -> Share:
    """Equal shares that fit the smallest node. By default, a worker for each GPU, or else for each node.

    Where some nodes have GPUs, the others get no worker. With `gpus` for each worker, there are as many as fit.
    """
    if gpus is not None:
        return _share_with_gpus(nodes, workers, gpus)
    usable = [node for node in nodes if node.get("GPU")] or [node for node in nodes if node.get("CPU")]
    if not usable:
        raise ClusterError("the Ray cluster has no node with a CPU or a GPU")
    count = workers or sum(int(node.get("GPU", 1)) for node in usable)
    weights = [node.get("GPU", 1) for node in usable]

    def part(resource: str) -> float:
        pairs = zip(usable, weights, strict=True)
        return _grantable(
            min(node.get(resource, 0) / math.ceil(count * weight / sum(weights)) for node, weight in pairs)
        )

    return Share(count, part("CPU"), part("GPU"))


def _share_with_gpus(nodes: Sequence[Mapping[str, float]], workers: int | None, gpus: float) -> Share:
    if not gpus:
        return share_out([{"CPU": node.get("CPU", 0)} for node in nodes], workers)
    # A fraction cannot straddle two GPUs, nor a worker two nodes.
    room = [int(node.get("GPU", 0) // gpus if gpus > 1 else node.get("GPU", 0) * int(1 / gpus)) for node in nodes]
    if sum(room) < (workers or 1):
        raise ClusterError(f"the Ray cluster has room for {sum(room)} workers of {gpus:g} GPUs, not {workers or 1}")
    cpus = min(node.get("CPU", 0) / fitting for node, fitting in zip(nodes, room, strict=True) if fitting)
    return Share(workers or sum(room), _grantable(cpus), gpus)


def _grantable(amount: float) -> float:
    """Ray gives whole devices, or a fraction of one."""
    return math.floor(amount) if amount >= 1 or not amount else math.floor(1000 / math.ceil(1 / amount)) / 1000


@contextmanager
def private_ray() -> Iterator[Any]:
    """Ray, set to start nodes that stay on loopback and tell no one."""
    # Ray reads these when it is imported, and its processes inherit them.
    switches = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    with patch.dict(os.environ, switches):
        ray = _import_ray()
        # With the dashboard off, its process still starts, only to report usage. Even with reporting off it then asks
        # the cloud providers' metadata addresses where it is, and Ray has no setting to stop that.
        with (
            patch("ray._private.services.start_api_server", return_value=(None, None)),
            patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        ):
            yield ray


class _RayWorker(LocalPool):
    """The actor. It loads its model in `open`, since Ray reports an error in a constructor only as a death."""

    def __init__(self) -> None:
        pass

    def open(self, model: ModelSpec, recipe: Recipe, batch: int) -> int:
        super().__init__(as_model(model), batch, partial(make_env, recipe.env, recipe.seed, recipe.options))
        return self.width


class Cluster(Pool):
    """Without an `address` it starts Ray here, unless this process has already connected to one."""

    def __init__(
        self,
        model: ModelSpec,
        recipe: Recipe,
        batch: int,
        workers: int | None,
        address: str | None,
        gpus: float | None = None,
    ) -> None:
        super().__init__()
        self._opening, self._batch = (model, recipe, batch), batch
        self._changed, self._cleanup = Condition(), ExitStack()
        self._free: dict[Any, int] = {}  # each live actor's free slots
        self._failure: BaseException | None = None
        try:
            self._ray = self._connect(address)
            self._share = share_out([node["Resources"] for node in self._ray.nodes() if node["Alive"]], workers, gpus)
            for _ in range(self._share.workers):
                self._start_worker()
            with self._changed:
                self._changed.wait_for(lambda: self._failure or len(self._free) == self._share.workers)
                if self._failure:
                    raise self._failure
                self.width = sum(self._free.values())
        except BaseException:
            self.close()
            raise

    def do(self, work: Callable[[Slot], T]) -> T:
        """If its worker dies, the work goes to another, and a new worker takes the dead one's place."""
        for _ in range(_TRIES):
            with self._slot() as actor:
                try:
                    return self._result(actor.do.remote(work))  # type: ignore[no-any-return]
                except self._deaths():
                    self._replace(actor)
        raise ClusterError(
            f"a worker died {_TRIES} times on the same task, as when memory runs out. Try a smaller --batch or fewer "
            "--workers; the same command resumes."
        )

    def close(self) -> None:
        with self._changed:
            self._failure, actors = CancelledError(), list(self._free)
            self._changed.notify_all()
        with self._cleanup:
            if actors:
                self._ray.wait([actor.close.remote() for actor in actors], num_returns=len(actors), timeout=20)
        super().close()

    def _connect(self, address: str | None) -> Any:
        if "ray" in sys.modules and (ray := _import_ray()).is_initialized():
            return ray
        self._cleanup.enter_context(redirect_stdout(sys.stderr))  # Ray prints a worker's death among the results
        quiet = {"logging_level": logging.ERROR, "log_to_driver": False}
        with ExitStack() as stack:
            # Under `uv run`, Ray would otherwise build the whole environment again for every worker.
            stack.enter_context(patch.dict(os.environ, {_UV: "0"}))
            ray = _import_ray() if address else stack.enter_context(private_ray())
            stack.enter_context(patch(f"ray._private.ray_constants.{_UV}", False, create=True))  # if imported before
            try:
                if address:
                    ray.init(address, **quiet)
                else:
                    with reaped(self._cleanup):
                        ray.init("local", include_dashboard=False, **quiet)
            except (OSError, ValueError, RuntimeError, ImportError, ray.exceptions.RayError) as error:
                doing = f"join the Ray cluster at {address}" if address else "start Ray"
                raise ClusterError(f"cannot {doing}: {str(error).strip().partition(chr(10))[0]}") from error
            finally:
                self._cleanup.callback(ray.shutdown)
        return ray

    def _start_worker(self) -> None:
        threads = str(max(1, int(self._share.cpus)))
        actor = (
            self._ray.remote(_RayWorker)
            .options(
                num_cpus=self._share.cpus,
                num_gpus=self._share.gpus,
                max_concurrency=self._batch + 1,
                scheduling_strategy="SPREAD",
                runtime_env={"env_vars": {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads}},
            )
            .remote()
        )
        self._cleanup.callback(self._ray.kill, actor)
        Thread(target=self._await, args=(actor,), daemon=True).start()

    def _await(self, actor: Any) -> None:
        """Its slots are offered once its model has loaded. A lost node's worker may never find room."""
        slots, failure = 0, None
        try:
            slots = self._result(actor.open.remote(*self._opening))
        except self._deaths() as error:
            failure = ClusterError(f"a worker died while it started: {str(error).strip().splitlines()[-1]}")
        except Exception as error:
            failure = error  # type: ignore[assignment]
        with self._changed:
            self._failure = self._failure or failure
            self._free |= {actor: slots} if slots else {}
            self._changed.notify_all()

    def _replace(self, actor: Any) -> None:
        with self._changed:
            if self._free.pop(actor, None) is not None and not self._failure:
                self._ray.kill(actor)
                self._start_worker()

    @contextmanager
    def _slot(self) -> Iterator[Any]:
        with self._changed:
            self._changed.wait_for(lambda: self._failure or any(self._free.values()))
            if self._failure:
                raise self._failure
            actor = max(self._free, key=self._free.__getitem__)
            self._free[actor] -= 1
        try:
            yield actor
        finally:
            with self._changed:
                with suppress(KeyError):
                    self._free[actor] += 1
                self._changed.notify_all()

    def _result(self, reference: Any) -> Any:
        while not isinstance(self._failure, CancelledError):
            try:
                return self._ray.get(reference, timeout=_POLL_SECONDS)
            except self._ray.exceptions.GetTimeoutError:
                continue
            except self._ray.exceptions.RayTaskError as error:
                if isinstance(error.cause, AgmrError):
                    raise error.cause from None
                raise
        raise CancelledError

    def _deaths(self) -> tuple[type[Exception], ...]:
        errors = self._ray.exceptions
        return errors.RayActorError, errors.OutOfMemoryError, errors.ObjectLostError


def _import_ray() -> Any:
    try:
        import ray
    except ImportError as error:
        raise ClusterError(f"Ray is an extra. {install_advice('ray')}") from error
    return ray
