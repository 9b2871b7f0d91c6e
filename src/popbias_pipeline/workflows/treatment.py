"""What a repair is asked to be, from a command's flags or a function's arguments."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.core.overrides import nested
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.budgets import BUDGETS, USUAL_LIMITS
from popbias_pipeline.models import External
from popbias_pipeline.models.two_stage import TwoStage
from popbias_pipeline.rerankers import AutoReranker, Reranker


class Treatment(NamedTuple):
    """The settings of a repair's re-ranker, with any `kind`, and the `goal` of a search for it."""

    settings: dict[str, Any]
    goal: dict[str, Any]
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
        goal = {name: given.pop(name) for name in ("metric", *BUDGETS.values()) if name in given}
        if given.get("kind") == "auto":
            del given["kind"]
            goal = goal if _has_budget(goal) else goal | {"max_ndcg_loss": USUAL_LIMITS["ndcg"]}
        treatment = cls(given, goal, rescore, add_candidates)
        treatment.cell(has_rows=True)  # bad settings are refused before any file is read
        return treatment, others

    def cell(self, has_rows: bool, lowest_is_best: bool = False) -> Cell:
        """The cell to fit, where there are later rows to choose on or where there are none.

        With such rows, a repair whose kind and strength are left open has a budget: re-scored
        lists must be no less accurate, and others may lose a tenth.
        """
        goal = self.goal
        if (
            has_rows
            and not _has_budget(goal)
            and self.settings.keys().isdisjoint({"kind", "strength"})
        ):
            goal = goal | {"max_ndcg_loss": 0 if self.rescore else USUAL_LIMITS["ndcg"]}
        reranker = Reranker.parse({"kind": "balance"} | self.settings)
        if _has_budget(goal):
            reranker = AutoReranker.parse({"max_ndcg_loss": None, "of": self.settings} | goal)
        model = External(
            best="lowest" if lowest_is_best else "highest",
            rescore=TwoStage() if self.rescore else None,
            add_candidates=self.add_candidates,
        )
        return Cell(model=model, reranker=reranker)


def _has_budget(settings: Mapping[str, Any]) -> bool:
    return not settings.keys().isdisjoint(BUDGETS.values())
