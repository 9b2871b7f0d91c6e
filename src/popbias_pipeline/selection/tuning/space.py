"""What `popbias tune` may try."""

import logging
from typing import Any

from pydantic import field_validator

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.core.overrides import merged
from popbias_pipeline.core.ranges import check_ranges, has_ranges, suggested
from popbias_pipeline.core.spec import Part, Spec
from popbias_pipeline.errors import UserError
from popbias_pipeline.mining import Miner
from popbias_pipeline.models import Model
from popbias_pipeline.objectives import Objective
from popbias_pipeline.rerankers import Reranker

log = logging.getLogger(__name__)

STAGES: dict[str, type[Part]] = {"model": Model, "mining": Miner, "objective": Objective}


class Space(Spec):
    """Trials share the model of a `training` entry, unless it has ranges (see core/ranges.py)."""

    training: tuple[dict[str, Any], ...] = ()
    rerankers: tuple[dict[str, Any], ...] = ()

    @field_validator("training")
    @classmethod
    def _trainable(cls, training: tuple[dict[str, Any], ...]) -> Any:
        for treatments in training:
            if not set(treatments) <= set(STAGES):
                raise ValueError(f"an entry has only {', '.join(STAGES)}, not {treatments}")
            for stage in treatments.keys() - {"model"}:  # that is laid over the cell's own
                check_ranges(STAGES[stage], treatments[stage])
        return training

    @field_validator("rerankers")
    @classmethod
    def _ranges(cls, rerankers: tuple[dict[str, Any], ...]) -> Any:
        for ranges in rerankers:
            check_ranges(Reranker, ranges)
        return rerankers

    def trainable(self, untreated: Cell) -> list[dict[str, Any]]:
        """No treatment, then each entry that the cell's model can take. It warns of the others."""
        entries: list[dict[str, Any]] = [{}]
        refusals: dict[str, str] = {}
        for entry in self.training:
            if "model" in entry:
                entry = entry | {"model": merged(untreated.model.model_dump(), entry["model"])}
            try:
                parts = {stage: check_ranges(STAGES[stage], own) for stage, own in entry.items()}
            except ValueError as error:
                raise UserError(f"Bad settings:\n  tune.training: {error}") from None
            if refusal := _refusal(untreated, parts):
                refusals[" + ".join(part.kind for part in parts.values())] = refusal
            else:
                entries.append(entry)
        if refusals:
            first = next(iter(refusals.values()))
            log.warning("These of tune.training are not tried: %s. %s", ", ".join(refusals), first)
        return entries

    def suggest(self, trial: Any, untreated: Cell, trainable: list[dict[str, Any]], k: int) -> Cell:
        """The cell that an Optuna trial picks: one training entry, and one re-ranker or none."""
        at = trial.suggest_categorical("training", range(len(trainable)))
        parts = {
            stage: suggested(trial, f"{at}.{stage}", STAGES[stage], own) if has_ranges(own) else own
            for stage, own in trainable[at].items()
        }
        first = -1 if len(trainable) > 1 or not self.rerankers else 0  # -1 is no re-ranker
        choice = trial.suggest_categorical("reranker", range(first, len(self.rerankers)))
        if choice >= 0:
            usual = {"reorder": True} if untreated.model.gives_chances else {}
            ranges = usual | self.rerankers[choice]
            reranker = suggested(trial, str(choice), Reranker, ranges)
            reranker = reranker.calibrated(None, None, untreated.model.gives_chances)
            parts["reranker"] = reranker.for_length(k) if reranker.shapes_first_k else reranker
        return Cell.parse(dict(untreated) | parts)


def _refusal(untreated: Cell, parts: dict[str, Part]) -> str | None:
    """Why the cell cannot take these parts, if it cannot."""
    try:
        model = Cell.parse(dict(untreated) | parts).model
    except UserError as error:
        return error.message.splitlines()[-1].strip()
    if model.takes is None and set(parts) != {"model"}:
        return f"{model.kind} does not say what it takes. Declare its `takes`."
    return None
