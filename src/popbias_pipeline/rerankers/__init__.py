"""Post-processing: new lists from scored candidates."""

from popbias_pipeline.rerankers.auto import AutoReranker
from popbias_pipeline.rerankers.balance import Balance
from popbias_pipeline.rerankers.base import Reranker
from popbias_pipeline.rerankers.calibrated import CalibratedPopularity
from popbias_pipeline.rerankers.compensation import Compensation
from popbias_pipeline.rerankers.exposure import ExposureCalibration
from popbias_pipeline.rerankers.power import PopularityPower
from popbias_pipeline.rerankers.xquad import XQuad

__all__ = [
    "AutoReranker",
    "Balance",
    "CalibratedPopularity",
    "Compensation",
    "ExposureCalibration",
    "PopularityPower",
    "Reranker",
    "XQuad",
]
