"""An environment for Ray's workers to import. It notes who plays, and can kill its own process or wait."""

import os
import signal
import time
from pathlib import Path

from agmr.interp.envs.runbook.env import Runbook
from agmr.interp.envs.runbook.families import TUNING_FAMILIES


class Traced(Runbook):
    max_steps = 3

    def __init__(self, folder):
        super().__init__(families=TUNING_FAMILIES[:3])
        self.folder = Path(folder)

    def reset(self, task):
        if os.environ.get("RAY_JOB_ID"):  # a worker
            import ray
            import torch

            with (self.folder / "played").open("a") as log:
                print(os.getpid(), ray.get_runtime_context().get_node_id(), torch.get_num_threads(), file=log)
            if self._claims("die"):
                os.kill(os.getpid(), signal.SIGKILL)
            if (self.folder / "slow").exists():
                time.sleep(0.5)
        return super().reset(task)

    def _claims(self, name):
        try:
            (self.folder / name).unlink()
        except FileNotFoundError:
            return False
        return True
