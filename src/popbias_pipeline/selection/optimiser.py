"""The one loop over Optuna, which `tune` and a cell's own search share. It is seeded."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.core.blocks import blocks


def optimise(
    suggest: Callable[[Any], Cell],
    rewards: Callable[[list[Cell], int], Iterable[float]],
    count: int,
    seed: int,
    *,
    random_trials: int = 10,
    at_once: int = 1,
    first: Sequence[Mapping[str, Any]] = (),
) -> None:
    """Try `count` cells, each of which `suggest` makes of an Optuna trial.

    `rewards` is given `at_once` cells with the number of the first, and returns what to maximise
    for each. `first` has values that the first trials are to take.
    """
    import optuna

    sampler = optuna.samplers.TPESampler(n_startup_trials=random_trials, seed=seed)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    for values in first:
        study.enqueue_trial(dict(values))
    for batch in blocks(count, at_once):
        asked = [study.ask() for _ in range(batch.start, batch.stop)]
        cells = [suggest(trial) for trial in asked]
        for trial, reward in zip(asked, rewards(cells, batch.start), strict=True):
            study.tell(trial, reward)
