"""In-processing: what a model minimises."""

from popbias_pipeline.objectives.base import Batch, Objective, PairLoss, Plain, Terms
from popbias_pipeline.objectives.contrastive import BiasContrastive
from popbias_pipeline.objectives.deconfounding import Deconfounding
from popbias_pipeline.objectives.ips import Ips
from popbias_pipeline.objectives.macr import Macr
from popbias_pipeline.objectives.reg import Reg
from popbias_pipeline.objectives.zero_sum import ZeroSum

__all__ = [
    "Batch",
    "BiasContrastive",
    "Deconfounding",
    "Ips",
    "Macr",
    "Objective",
    "PairLoss",
    "Plain",
    "Reg",
    "Terms",
    "ZeroSum",
]
