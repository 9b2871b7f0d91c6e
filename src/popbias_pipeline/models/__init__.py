"""The recommenders."""

from popbias_pipeline.models.base import Fit, Model, Scorer, Task, Weights
from popbias_pipeline.models.ease import Ease
from popbias_pipeline.models.pairwise import Pairwise
from popbias_pipeline.models.pointwise import Pointwise
from popbias_pipeline.models.sampled import SampledModel

__all__ = [
    "Ease",
    "Fit",
    "Model",
    "Pairwise",
    "Pointwise",
    "SampledModel",
    "Scorer",
    "Task",
    "Weights",
]
