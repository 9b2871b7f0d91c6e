"""The two-stage model: candidates from a few sources, and each one's learnt chance of a hit."""

from popbias_pipeline.models.two_stage.model import TwoStage

__all__ = ["TwoStage"]
