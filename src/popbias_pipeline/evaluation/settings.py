"""How lists are scored."""

from typing import Annotated, Literal

from pydantic import Field

from popbias_pipeline.core.overrides import DISTINCT, WORDS
from popbias_pipeline.core.spec import Spec
from popbias_pipeline.errors import UserError

MAX_K = 1000
Cutoff = Annotated[int, Field(ge=1, le=MAX_K)]


def check_length(k: int) -> None:
    if not 1 <= k <= MAX_K:
        raise UserError(f"k must be from 1 to {MAX_K}, not {k}.")


class EvaluationSettings(Spec):
    cutoffs: Annotated[tuple[Cutoff, ...], Field(min_length=1), WORDS, DISTINCT] = (5, 10, 20)
    resamples: int = Field(500, ge=20, le=100_000)
    users: Literal["all", "known"] = "all"
    candidates: Literal["all", "test"] = "all"  # `test` ranks only a user's rated test items

    @property
    def keeps_dislikes(self) -> bool:
        return self.candidates == "test"

    @property
    def k(self) -> int:
        """The cut-off of the report and the printed table."""
        return 10 if 10 in self.cutoffs else self.cutoffs[0]
