"""In-processing: what a model minimises."""

from popbias_pipeline.objectives.base import Batch, Objective, PairLoss, Plain, Terms
from popbias_pipeline.objectives.deconfounding import Deconfounding
from popbias_pipeline.objectives.ips import Ips
from popbias_pipeline.objectives.reg import Reg
from popbias_pipeline.objectives.zero_sum import ZeroSum

__all__ = [
    "Batch",
    "Deconfounding",
    "Ips",
    "Objective",
    "PairLoss",
    "Plain",
    "Reg",
    "Terms",
    "ZeroSum",
]
