"""The models among which a cell chooses, on validation."""

from typing import Any, ClassVar, Literal

from pydantic import Field, SerializeAsAny, field_validator

from popbias_pipeline.core.overrides import merged
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.errors import UserError
from popbias_pipeline.mining import Recency
from popbias_pipeline.models.base import Fit, Model, Scorer, Task, Weights
from popbias_pipeline.models.counts import Counts
from popbias_pipeline.models.ease import Ease
from popbias_pipeline.models.popular import Popular
from popbias_pipeline.models.ridge import Ridge
from popbias_pipeline.models.two_stage.text import has_content

SPARSE = (
    Counts(),
    Ridge(reach="near"),
    Ridge(reach="far", decay=0.87, lags=50, l2=200, sources=400),
    Counts(order=0),
    Ridge(reach="any", lags=1000, l2=25),
)
EASE = Ease(l2=700, max_items=10_000), Ease(l2=100, max_items=5_000)
REPEATS = 0, 5  # where buying again counts
# What `fallback` is laid over. Large catalogs are sparse, and few updates need large steps.
FALLBACK = {"kind": "pairwise", "factors": 128, "epochs": 40, "learning_rate": 1.0, "l2": 0.03}


def sparse_models(ordered: bool) -> list[Model]:
    """The slow low-rank term is tried only where there is no order to learn from."""
    if ordered:
        return list(SPARSE)
    return [
        *(m for m in SPARSE if not m.needs_order),
        SPARSE[-1].model_copy(update={"low_rank": 1.0}),
    ]


class AutoModel(Model):
    """The most accurate of a few models.

    Its settings are EASE's. `max_items` bounds where EASE is tried, and `l2` asks for EASE alone.
    Past `max_items`, a `fallback` takes the place of the other models. `repeat` is for them all.
    The `two_stage` model is then tried over the best sparse one, unless any of those is set.
    """

    kind: str = "auto"
    l2: float | None = Field(None, gt=0)
    max_items: int | None = Field(None, ge=1)
    repeat: float | None = Field(None, ge=0)
    fallback: SerializeAsAny[Model] | None = None
    two_stage: Literal["auto", "always", "never"] = "auto"
    takes: ClassVar = ("recency",)

    @field_validator("fallback", mode="before")
    @classmethod
    def _in_part(cls, given: Any) -> Any:
        return merged(FALLBACK, given)

    def options(self, history: Dataset) -> list[Model]:
        """The models to try. The first is the safe choice, for a log too small to validate on."""
        given = self.model_dump(include={"l2", "max_items"}, exclude_none=True)
        eases = [Ease(**given)] if self.l2 else [ease.model_copy(update=given) for ease in EASE]
        models: list[Model] = [ease for ease in eases if history.n_items <= ease.max_items]
        if self.fallback and not models:
            models = [self.fallback.for_catalog(history.n_items)]
        elif not (self.l2 and models):
            models = [*sparse_models(history.ordered), *models, Popular()]
        repeats = REPEATS if history.repeatable and self.repeat is None else [self.repeat or 0]
        options = [model.with_repeat(repeat) for repeat in repeats for model in models]
        return [model for at, model in enumerate(options) if model not in options[:at]]

    def tries_two_stage(self, history: Dataset) -> bool:
        """Whether the log knows more than the simpler models can use."""
        if self.two_stage != "auto":
            return self.two_stage == "always"
        is_fixed = self.l2 is not None or self.fallback is not None or self.repeat is not None
        has_signals = history.ordered or history.repeatable or has_content(history.catalog)
        return has_signals and not is_fixed and history.pool is None

    def fit(self, task: Task) -> Fit:
        """Only what it chooses can train."""
        raise UserError("An auto model must first be chosen, as `popbias run` does.")

    def scorer(self, weights: Weights, history: Dataset, recency: Recency | None) -> Scorer:
        """Only what it chooses can score."""
        raise UserError("An auto model must first be chosen, as `popbias run` does.")
