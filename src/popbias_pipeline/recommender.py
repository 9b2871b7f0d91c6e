"""Logged MLflow models import these from here, so this name never moves."""

from popbias_pipeline.cells.recommender import Recommender
from popbias_pipeline.studies.repair import open_repair

__all__ = ["Recommender", "open_repair"]
