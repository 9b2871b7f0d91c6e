"""The DAG. Each stage is a package; `build_pipeline` joins them, once for each cell and seed."""

import importlib
import pkgutil
from collections.abc import Mapping, Sequence

from kedro.pipeline import Pipeline

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.cells.plan import Job, owners_that_validate, plan
from popbias_pipeline.core.blocks import progress
from popbias_pipeline.models import AutoModel, External
from popbias_pipeline.models.two_stage.model import TwoStage
from popbias_pipeline.pipelines.audit import pipeline as audit
from popbias_pipeline.pipelines.choice import pipeline as choice
from popbias_pipeline.pipelines.ingest import pipeline as ingest
from popbias_pipeline.pipelines.metrics import pipeline as metrics
from popbias_pipeline.pipelines.mining import pipeline as mining
from popbias_pipeline.pipelines.popularity import pipeline as popularity
from popbias_pipeline.pipelines.ranking import pipeline as ranking
from popbias_pipeline.pipelines.reporting import pipeline as reporting
from popbias_pipeline.pipelines.reranking import pipeline as reranking
from popbias_pipeline.pipelines.split import pipeline as split
from popbias_pipeline.pipelines.training import pipeline as training

TAG = "popbias"  # on each of our nodes, to tell them from a user's own


def own_pipelines() -> dict[str, Pipeline]:
    """Those of `kedro pipeline create`. Kedro's `find_pipelines` would warn of each stage."""
    names = [found.name for found in pkgutil.iter_modules(__path__) if found.ispkg]
    packages = {name: importlib.import_module(f"{__name__}.{name}") for name in names}
    return {n: p.create_pipeline() for n, p in packages.items() if hasattr(p, "create_pipeline")}


def own_nodes(pipeline: Pipeline) -> Pipeline:
    """The nodes of a pipeline that are the user's."""
    return Pipeline([node for node in pipeline.nodes if TAG not in node.tags])


def build_pipeline(cells: Mapping[str, Cell], seeds: Sequence[int], scored: bool) -> Pipeline:
    """The DAG of these cells and seeds. Unless it is `scored`, it ends at the lists."""
    jobs = plan(cells, seeds)
    # Table 2 sets a model against an untreated one; a re-ranker changes no model.
    pairs = [
        (name, other)
        for name, cell in cells.items()
        for other in cell.against
        if other in cells and _is_plain_model(cell) and _is_plain_model(cells[other])
    ]
    are_given = [isinstance(cell.model, External) for cell in cells.values()]
    first = audit.of_split() if any(are_given) else ingest.create_pipeline()
    parts = [first + split.create_pipeline() + popularity.create_pipeline()]
    validating = owners_that_validate(jobs)
    for job in progress(jobs, "planning cell"):
        is_given = isinstance(job.cell.model, External)
        stages = audit.of_lists(job.name) if is_given else _lists(job, job.owner in validating)
        if scored:
            stages += metrics.create_pipeline(
                pairs=any(job.name in pair for pair in pairs),
                scores=job.namespace == job.name == job.owner and not (is_given or job.cell.point),
            )
        parts.append(_as_job(stages, job))
    if scored:
        made = {name for part in parts for name in part.all_outputs()}
        parts += [metrics.references(), reporting.create_pipeline(jobs, made)]
    return Pipeline(parts, tags=TAG)


def _is_plain_model(cell: Cell) -> bool:
    return not (cell.reranker or cell.point) and not isinstance(cell.model, External)


def _lists(job: Job, shares_validation: bool) -> Pipeline:
    """The template of a cell, up to its recommendations."""
    is_first_seed = job.namespace == job.name  # with which the model is chosen
    stages = (
        [choice.of_treatment(shares_validation or (bool(job.chosen_model) and is_first_seed))]
        if job.chooses_treatment
        else []
    )
    if job.namespace == job.owner:
        stages += [choice.of_model()] if job.chosen_model and is_first_seed else []
        stages += [choice.of_validation_weights()] if shares_validation else []
        two_stage = isinstance(job.cell.model, AutoModel | TwoStage)
        stages += [mining.create_pipeline(two_stage), training.create_pipeline(two_stage)]
    if job.cell.reranker:
        return Pipeline(
            [*stages, ranking.create_pipeline("candidates"), reranking.create_pipeline()]
        )
    return Pipeline([*stages, ranking.create_pipeline()])


def _as_job(stages: Pipeline, job: Job) -> Pipeline:
    """`cell` and `trained` are parameters, or else what the cell's choices made of them."""
    own = {
        "params:open_cell": f"params:cells.{job.name}",
        "params:open_training": f"params:cell_plan.training.{job.name}",
        "params:seed": f"params:cell_plan.seed.{job.seed}",
    }
    sources = own | {
        "weights": f"{job.owner}.weights",
        "validation_weights": f"{job.owner}.validation_weights",
        "cell": job.chosen or own["params:open_cell"],
        "trained": job.chosen_model or own["params:open_training"],
    }
    needed = {name: sources.get(name, name) for name in stages.inputs()}
    parameters = {name: needed.pop(name) for name in list(needed) if name.startswith("params:")}
    return Pipeline(stages, namespace=job.namespace, inputs=needed, parameters=parameters)
