"""The DAG. Each stage is a package; `build_pipeline` joins them, once for each cell and seed."""

from collections.abc import Mapping

from kedro.pipeline import Pipeline

from popbias_pipeline.cell import Cell
from popbias_pipeline.config import Settings
from popbias_pipeline.pipelines.ingest import pipeline as ingest
from popbias_pipeline.pipelines.metrics import pipeline as metrics
from popbias_pipeline.pipelines.mining import pipeline as mining
from popbias_pipeline.pipelines.popularity import pipeline as popularity
from popbias_pipeline.pipelines.ranking import pipeline as ranking
from popbias_pipeline.pipelines.reporting import pipeline as reporting
from popbias_pipeline.pipelines.reranking import pipeline as reranking
from popbias_pipeline.pipelines.split import pipeline as split
from popbias_pipeline.pipelines.training import pipeline as training
from popbias_pipeline.plan import Job, plan


def build_pipelines(settings: Settings) -> dict[str, Pipeline]:
    names = "__default__", *settings.pipelines
    return {name: build_pipeline(settings.cells_of([name]), settings) for name in names}


def build_pipeline(cells: Mapping[str, Cell], settings: Settings) -> Pipeline:
    jobs, scored = plan(cells, settings.seeds), settings.split.score_on != "nothing"
    # Table 2 sets a model against an untreated one; a re-ranker changes no model.
    pairs = [
        (name, other)
        for name, cell in cells.items()
        for other in cell.against
        if other in cells and not (cell.reranker or cells[other].reranker)
    ]
    whole = ingest.create_pipeline() + split.create_pipeline() + popularity.create_pipeline()
    parts = [whole]
    for job in jobs:
        stages = _lists(job)
        if scored:
            stages += metrics.create_pipeline(
                pairs=any(job.name in pair for pair in pairs),
                scores=job.namespace == job.name == job.owner,
            )
        parts.append(_as_job(stages, job))
    whole = Pipeline(parts)
    if not scored:
        return whole
    return whole + metrics.references() + reporting.create_pipeline(jobs, whole.all_outputs())


def _lists(job: Job) -> Pipeline:
    """The template of a cell, up to its recommendations."""
    stages = []
    if job.namespace == job.owner:
        stages += [mining.create_pipeline(), training.create_pipeline()]
    if job.cell.reranker:
        return Pipeline(
            [*stages, ranking.create_pipeline("candidates"), reranking.create_pipeline()]
        )
    return Pipeline([*stages, ranking.create_pipeline()])


def _as_job(stages: Pipeline, job: Job) -> Pipeline:
    sources = {
        "weights": f"{job.owner}.weights",
        "params:cell": f"params:cells.{job.name}",
        "params:training": f"params:training.{job.name}",
        "params:seed": f"params:seed.{job.seed}",
    }
    needed = {name: sources.get(name, name) for name in stages.inputs()}
    parameters = {name: needed.pop(name) for name in list(needed) if name.startswith("params:")}
    return Pipeline(stages, namespace=job.namespace, inputs=needed, parameters=parameters)
