"""Which cells and seeds a run has, and which of them share a trained model."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from popbias_pipeline.cell import Cell


class Job(NamedTuple):
    """One cell with one seed."""

    name: str
    cell: Cell
    seed: int
    namespace: str  # also the folder of its artifacts
    owner: str  # the namespace that trains its model


def plan(cells: Mapping[str, Cell], seeds: Sequence[int]) -> list[Job]:
    jobs = []
    for seed in seeds:
        suffix = "" if seed == seeds[0] else f"__seed{seed}"
        for name, cell in cells.items():
            owner = next(other for other in cells if cells[other].trained == cell.trained)
            jobs.append(Job(name, cell, seed, name + suffix, owner + suffix))
    return jobs
