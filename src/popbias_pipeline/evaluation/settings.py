"""How lists are scored."""

import math
from numbers import Real
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveFloat

from popbias_pipeline.core.overrides import DISTINCT, WORDS
from popbias_pipeline.core.spec import Spec
from popbias_pipeline.errors import UserError

MAX_K = 1000
NUMBERS = int, Real  # the first is far quicker to test
Cutoff = Annotated[int, Field(ge=1, le=MAX_K)]


def checked_length(k: Any, most: float = MAX_K) -> int:
    """The length of a list as an int, if it is a whole number within the limits."""
    if not (isinstance(k, NUMBERS) and 1 <= k <= most and k % 1 == 0):  # type: ignore[operator]
        limits = f"from 1 to {most}" if math.isfinite(most) else "of 1 or more"
        raise UserError(f"k must be a whole number {limits}, not {k!r}.")
    return int(k)  # type: ignore[arg-type]


def _none_if_named(value: Any) -> Any:
    return None if isinstance(value, str) and value.lower() == "none" else value


class EvaluationSettings(Spec):
    """The cut-offs, the size of the bootstrap, who is judged and what is ranked."""

    cutoffs: Annotated[tuple[Cutoff, ...], Field(min_length=1), WORDS, DISTINCT] = (5, 10, 20)
    resamples: int = Field(500, ge=20, le=100_000)
    users: Literal["all", "known"] = "all"
    candidates: Literal["all", "test"] = "all"  # `test` ranks only a user's rated test items
    # After a cut at a date, a purchase that is so old counts half toward popularity now.
    half_life_days: Annotated[PositiveFloat | None, BeforeValidator(_none_if_named)] = 30.0
    # An item is buried if it has so many buyers, and gets under this share of its due.
    buried_buyers: int = Field(10, ge=1)
    buried_share: float = Field(0.1, gt=0, le=1)
    stale_days: int = Field(90, ge=1)  # without a sale, for an item to seem discontinued

    @property
    def keeps_dislikes(self) -> bool:
        """Whether rows under `data.min_rating` are needed, as candidates."""
        return self.candidates == "test"

    @property
    def k(self) -> int:
        """The cut-off of the report and the printed table."""
        return 10 if 10 in self.cutoffs else self.cutoffs[0]
