"""What a repair is asked to be, from a command's flags or a function's arguments."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from popbias_pipeline.core.overrides import nested
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.log import Kind
from popbias_pipeline.rerankers import AutoReranker, Reranker


class Treatment(NamedTuple):
    """What a repair is asked to be. `only` is the one kind that a search may choose, if any."""

    reranker: Reranker | None  # None leaves it to what the inputs allow
    only: str | None
    rescore: bool
    add_candidates: bool

    @classmethod
    def of(
        cls,
        reranker: str | Mapping[str, Any] | None,
        settings: Mapping[str, Any] | None,
        *,
        max_ndcg_loss: float | str | None = None,
        max_revenue_loss: float | str | None = None,
        rescore: bool = False,
        add_candidates: bool = False,
    ) -> tuple["Treatment", dict[str, Any]]:
        """From the arguments and the settings under `reranker`. The others are returned too."""
        if add_candidates and not rescore:
            raise UserError(
                "Our candidates can only be added to re-scored ones. Give --rescore too."
            )
        others = nested(settings or {})
        given: dict[str, Any] = {}
        for part in (reranker, others.pop("reranker", None)):
            given |= {"kind": part} if isinstance(part, str) else part or {}
        budgets = {"max_ndcg_loss": max_ndcg_loss, "max_revenue_loss": max_revenue_loss}
        given |= {name: limit for name, limit in budgets.items() if limit is not None}
        kind = given.pop("kind", None)
        if budgets.keys() & given.keys():
            auto = AutoReranker.parse({"max_ndcg_loss": None} | given)
            return cls(auto, None if kind == "auto" else kind, rescore, add_candidates), others
        fixed = Reranker.parse({"kind": kind or "exposure"} | given)
        is_open = rescore and not kind and not given
        return cls(None if is_open else fixed, None, rescore, add_candidates), others

    @property
    def kind_of_files(self) -> Kind:
        """Re-scoring needs the order of the training rows."""
        return "timed split" if self.rescore else "split"
