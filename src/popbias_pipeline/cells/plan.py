"""Which cells and seeds a run has, and which of them share a trained model."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated, NamedTuple

from pydantic import Field

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.core.overrides import DISTINCT, WORDS

Seeds = Annotated[tuple[Annotated[int, Field(ge=0)], ...], Field(min_length=1), WORDS, DISTINCT]


class Job(NamedTuple):
    """One cell with one seed."""

    name: str
    cell: Cell
    seed: int
    namespace: str  # also the folder of its artifacts
    owner: str  # the namespace that trains its model

    @property
    def chosen_model(self) -> str | None:
        """The dataset with the model that is chosen for it, if one is: once for all seeds."""
        return (
            f"{self.owner.partition('__')[0]}.chosen_model" if self.cell.trained.is_open else None
        )

    @property
    def chooses_treatment(self) -> bool:
        """Whether it has a node that joins its re-ranker to a chosen model."""
        return self.cell.is_open and self.cell.reranker is not None

    @property
    def chosen(self) -> str | None:
        """The dataset with the whole cell, if any of it is chosen."""
        return f"{self.namespace}.chosen_cell" if self.chooses_treatment else self.chosen_model


def owners_that_validate(jobs: Sequence[Job]) -> set[str]:
    """Those whose model several re-rankers need on the validation fold, unless a choice has it."""
    needy = Counter(
        job.owner for job in jobs if job.cell.reranker and job.cell.reranker.needs_later_rows
    )
    have_chosen = {job.owner for job in jobs if job.chosen_model and job.namespace == job.name}
    return {owner for owner, count in needy.items() if count > 1} - have_chosen


def namespace(cell: str, seed: int, seeds: Sequence[int]) -> str:
    """The cell's name for the first seed, and `cell__seedN` for the others."""
    return cell if seed == seeds[0] else f"{cell}__seed{seed}"


def plan(cells: Mapping[str, Cell], seeds: Sequence[int]) -> list[Job]:
    """A job for each cell and seed. Of cells that share a model, the first trains it."""
    jobs = []
    for seed in seeds:
        for name, cell in cells.items():
            owner = next(other for other in cells if cells[other].trained == cell.trained)
            jobs.append(Job(name, cell, seed, *(namespace(n, seed, seeds) for n in (name, owner))))
    return jobs
