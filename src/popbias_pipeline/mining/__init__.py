"""Pre-processing: which examples a model trains on."""

from popbias_pipeline.mining.base import Examples, Miner
from popbias_pipeline.mining.popular import PopularNegatives
from popbias_pipeline.mining.recency import Recency
from popbias_pipeline.mining.sam import Sam
from popbias_pipeline.mining.uniform import Uniform

__all__ = ["Examples", "Miner", "PopularNegatives", "Recency", "Sam", "Uniform"]
