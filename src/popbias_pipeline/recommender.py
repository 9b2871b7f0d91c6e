"""Logged MLflow models import `Recommender` from here, so this name never moves."""

from popbias_pipeline.cells.recommender import Recommender

__all__ = ["Recommender"]
