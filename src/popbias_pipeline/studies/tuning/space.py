"""What `popbias tune` may try."""

import logging
from typing import Any

from pydantic import field_validator

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.core.spec import Spec
from popbias_pipeline.errors import UserError
from popbias_pipeline.rerankers import Reranker

log = logging.getLogger(__name__)


class Space(Spec):
    """`training` is a short list, so trials share models. In a re-ranker, [a, b] is a range."""

    training: tuple[dict[str, Any], ...] = ()
    rerankers: tuple[dict[str, Any], ...] = ()

    @field_validator("training")
    @classmethod
    def _trainable(cls, training: tuple[dict[str, Any], ...]) -> Any:
        for treatments in training:
            if not set(treatments) <= {"mining", "objective"}:
                raise ValueError(f"an entry has only mining and objective, not {treatments}")
            Cell.model_validate(treatments | {"model": "pairwise"})
        return training

    @field_validator("rerankers")
    @classmethod
    def _ranges(cls, rerankers: tuple[dict[str, Any], ...]) -> Any:
        for ranges in rerankers:
            if any(isinstance(v, list) and (len(v) != 2 or v[0] > v[1]) for v in ranges.values()):
                raise ValueError(f"a range is [low, high], unlike one in {ranges}")
            for end in (0, 1):
                ends = {k: v[end] if isinstance(v, list) else v for k, v in ranges.items()}
                Reranker.model_validate(ends)
        return rerankers

    def trainable(self, untreated: Cell) -> list[Cell]:
        """The untreated cell, then each treatment that its model can take."""
        cells = [untreated]
        if untreated.model.takes is None:
            log.warning(
                "%s does not say what it takes, so only re-rankers are tried. Declare its `takes`.",
                untreated.model.kind,
            )
            return cells
        for treatments in self.training:
            try:
                cells.append(Cell.parse(untreated.model_dump() | treatments))
            except UserError:
                continue
        return cells

    def suggest(self, trial: Any, trainable: list[Cell]) -> Cell:
        cell = trainable[trial.suggest_categorical("training", range(len(trainable)))]
        first = -1 if len(trainable) > 1 or not self.rerankers else 0  # -1 is no re-ranker
        choice = trial.suggest_categorical("reranker", range(first, len(self.rerankers)))
        if choice < 0:
            return cell
        settings = {
            key: round(trial.suggest_float(f"{choice}.{key}", *v), 3) if isinstance(v, list) else v
            for key, v in self.rerankers[choice].items()
        }
        return cell.model_copy(update={"reranker": Reranker.parse(settings)})
