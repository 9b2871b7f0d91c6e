"""What a repair is asked to be, from a command's flags or a function's arguments."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd
from threadpoolctl import threadpool_limits

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.core.overrides import nested
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.budgets import BUDGETS, USUAL_LIMITS
from popbias_pipeline.models import External
from popbias_pipeline.models.two_stage import TwoStage
from popbias_pipeline.recommender.fitting import FittedRepair, fit_repair
from popbias_pipeline.recommender.options import Schema
from popbias_pipeline.rerankers import AutoReranker, Reranker
from popbias_pipeline.rerankers.auto import kind_with


class Treatment(NamedTuple):
    """What a repair is asked to be: the `kind` of re-ranker, if one was named, and its settings."""

    kind: str | None
    settings: dict[str, Any]
    rescore: bool
    add_candidates: bool

    @classmethod
    def of(
        cls,
        reranker: str | Mapping[str, Any] | None,
        settings: Mapping[str, Any] | None,
        *,
        rescore: bool = False,
        add_candidates: bool = False,
        **budgets: float | str | None,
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
        given |= {name: limit for name, limit in budgets.items() if limit is not None}
        kind = given.pop("kind", None)
        if kind == "auto":
            kind = None
            given = given if _has_budget(given) else given | {"max_ndcg_loss": USUAL_LIMITS["ndcg"]}
        treatment = cls(kind, given, rescore, add_candidates)
        treatment.reranker_given(has_rows=True)  # bad settings are refused before any file is read
        return treatment, others

    def reranker_given(self, has_rows: bool) -> Reranker:
        """The re-ranker, where there are later rows to choose on or where there are none.

        With such rows, a repair whose kind and strength are left open has a budget: re-scored
        lists must be no less accurate, and others may lose a tenth.
        """
        given = self.settings
        if _has_budget(given):
            return AutoReranker.parse({"max_ndcg_loss": None} | given)
        kind = self.kind or kind_with({name: given[name] for name in given.keys() - {"metric"}})
        is_open = not self.kind and kind == "balance" and "strength" not in given
        if is_open and has_rows:
            return AutoReranker.parse(
                {"max_ndcg_loss": 0 if self.rescore else USUAL_LIMITS["ndcg"]} | given
            )
        return Reranker.parse({"kind": kind} | given)

    def fit(
        self,
        dataset: Dataset,
        candidates: pd.DataFrame,
        k: int,
        schema: Schema,
        later_rows: pd.DataFrame | None,
        excluded: list[str] | None,
    ) -> FittedRepair:
        """The repair of these candidates, chosen on `later_rows` if there are any."""
        with threadpool_limits(1):  # so that sums round alike on any machine
            source = TwoStage() if self.rescore else None
            best = schema.options.lists.best or "highest"
            model = External(best=best, rescore=source, add_candidates=self.add_candidates)
            cell = Cell(model=model, reranker=self.reranker_given(later_rows is not None))
            return fit_repair(cell, dataset, candidates, k, schema, later_rows, self.kind, excluded)


def _has_budget(settings: Mapping[str, Any]) -> bool:
    return not settings.keys().isdisjoint(BUDGETS.values())
