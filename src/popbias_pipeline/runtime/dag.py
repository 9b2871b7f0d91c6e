"""From the names of pipelines to one DAG. Kedro's registry sees no run-time settings; this does."""

from collections.abc import Iterable, Mapping, Sequence

from kedro.pipeline import Pipeline

from popbias_pipeline.config.run import Settings
from popbias_pipeline.errors import UserError
from popbias_pipeline.pipelines import build_pipeline, own_nodes

DEFAULT = "__default__"


def our_names(names: Iterable[str], settings: Settings) -> list[str]:
    """Those that are lists of cells. One of them is Kedro's default."""
    names = dict.fromkeys(settings.default_pipeline if name == DEFAULT else name for name in names)
    return [name for name in names if name in settings.pipelines]


def dag_of(cells: Iterable[str], settings: Settings) -> Pipeline:
    """The DAG of the cells with these names."""
    chosen = {name: settings.cells[name] for name in cells}
    return build_pipeline(chosen, settings.seeds, settings.split.score_on != "nothing")


def select(names: Sequence[str], settings: Settings, registry: Mapping[str, Pipeline]) -> Pipeline:
    """Our pipelines' cells share one DAG, and so one report. The user's nodes join it."""
    cells = settings.cells_of(our_names(names, settings))
    parts = [dag_of(cells, settings)] if cells else []
    for name in names:
        if our_names([name], settings):
            parts += [own_nodes(registry[name])] if name in registry else []
        elif name in registry and own_nodes(registry[name]).nodes:
            parts.append(registry[name])
        else:
            own = [other for other in registry if own_nodes(registry[other]).nodes]
            known = dict.fromkeys(n for n in (*settings.pipelines, *own) if n != DEFAULT)
            raise UserError(f"No pipeline {name!r}; there are {', '.join(known)}.")
    return Pipeline(parts)


def upstream(own: Pipeline, settings: Settings) -> Pipeline:
    """Our nodes that make what a pipeline of the user's reads."""
    named = [cell for name in own.inputs() if (cell := name.partition(".")[0]) in settings.cells]
    ours = dag_of(sorted(named) or settings.cells_of(our_names([DEFAULT], settings)), settings)
    needed = own.inputs() & ours.all_outputs()
    return ours.to_outputs(*needed) if needed else Pipeline([])
