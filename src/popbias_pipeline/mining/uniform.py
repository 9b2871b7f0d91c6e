"""The untreated miner."""

import numpy as np

from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.mining.base import Miner, Sampler
from popbias_pipeline.mining.unobserved import Unobserved


class Uniform(Miner):
    """Every unobserved item is as likely as any other."""

    kind: str = "uniform"

    def sampler(self, history: Dataset) -> Sampler:
        """Every item is one place wide."""
        return whole_line_sampler(history, Unobserved(history), self.negatives)


def whole_line_sampler(history: Dataset, line: Unobserved, negatives: int) -> Sampler:
    """A sampler that draws from anywhere on each user's line."""

    def sample(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        users = history.users[rows, None]
        return line.draw(users, 0, line.length[users].repeat(negatives, axis=1), rng)

    return sample
