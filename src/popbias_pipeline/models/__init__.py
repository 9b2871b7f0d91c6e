"""The recommenders."""

from popbias_pipeline.models.auto import AutoModel
from popbias_pipeline.models.base import Fit, Model, Scorer, Shortlister, Task, Weights
from popbias_pipeline.models.counts import Counts
from popbias_pipeline.models.ease import Ease
from popbias_pipeline.models.external import External
from popbias_pipeline.models.lightgcn import LightGcn
from popbias_pipeline.models.pairwise import Pairwise
from popbias_pipeline.models.pointwise import Pointwise
from popbias_pipeline.models.popular import Popular
from popbias_pipeline.models.ridge import Ridge
from popbias_pipeline.models.sampled import SampledModel
from popbias_pipeline.models.two_stage import TwoStage

__all__ = [
    "AutoModel",
    "Counts",
    "Ease",
    "External",
    "Fit",
    "LightGcn",
    "Model",
    "Pairwise",
    "Pointwise",
    "Popular",
    "Ridge",
    "SampledModel",
    "Scorer",
    "Shortlister",
    "Task",
    "TwoStage",
    "Weights",
]
