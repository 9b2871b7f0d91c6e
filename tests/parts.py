"""Parts of a user's own, found by their import path. The models stage faults."""

import os
import signal
import time
from pathlib import Path
from typing import ClassVar

import numpy as np

from popbias_pipeline.errors import UserError
from popbias_pipeline.models import Ease, Model
from popbias_pipeline.rerankers import Reranker


class Waits(Ease):
    """Writes its process id to `flag`, and trains once that file is gone. It waits only once."""

    flag: Path

    def fit(self, task):
        once = self.flag.with_suffix(".once")
        if not once.exists():
            once.write_text(str(os.getpid()))
            os.link(once, self.flag)
            while self.flag.exists():
                time.sleep(0.05)
        return super().fit(task)


class Fails(Ease):
    def fit(self, task):
        raise UserError("A staged failure.")


class DiesWhileSaving(Ease):
    """Kills its process, the first time, when half of its weights are on disk."""

    flag: Path

    def fit(self, task):
        fit, flag = super().fit(task), self.flag

        class Fatal(np.ndarray):
            def __getitem__(self, _):
                flag.touch()
                os.kill(os.getpid(), signal.SIGKILL)

        if not flag.exists():
            fit.weights["more"] = np.zeros((1, 1), "f4").view(Fatal)
        return fit


class Reversed(Reranker):
    def choose(self, candidates, history, prices, k):
        return candidates.pick(np.tile(np.arange(k)[::-1], (len(candidates.users), 1)))


class Silent(Model):
    """Declares nothing."""

    def fit(self, task):
        return Ease().fit(task)

    def scorer(self, weights, history, recency):
        return Ease().scorer(weights, history, None)


class Plain(Silent):
    takes: ClassVar = ()
