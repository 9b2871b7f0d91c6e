"""A fitted recommender: the one path by which anything is fitted, served and saved.

Logged MLflow models import these names from here, so they never move.
"""

from popbias_pipeline.recommender.opening import open_recommender, open_repair
from popbias_pipeline.recommender.recommender import Recommender
from popbias_pipeline.recommender.requests import Occasion

__all__ = ["Occasion", "Recommender", "open_recommender", "open_repair"]
