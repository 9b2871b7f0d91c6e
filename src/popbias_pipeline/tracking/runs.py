"""A run in MLflow, with one record for each cell and seed.

All that is logged comes from the manifest and the artifacts. So after an outage, a kill or a move
of the folder, the next run there simply logs it again.
"""

import logging
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, NamedTuple

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.cells.plan import Job, plan
from popbias_pipeline.core.blocks import progress
from popbias_pipeline.evaluation.settings import EvaluationSettings
from popbias_pipeline.models import Model
from popbias_pipeline.recommender import Recommender
from popbias_pipeline.rerankers import AutoReranker
from popbias_pipeline.store.manifest import Manifest
from popbias_pipeline.tracking.mlflow_store import Point, Source, Store
from popbias_pipeline.tracking.records import LONGEST_LABEL, flat, points, short_name, unused_name

log = logging.getLogger(__name__)

UNUSED = "-"
NOT_LOGGED = "against", "point", "sweep"


class Outputs(NamedTuple):
    """What a run's nodes saved, and how to get at it."""

    names: Collection[str]
    load: Callable[[str], Any]
    recommender: Callable[[str], Recommender]


def jobs_of(manifest: Manifest) -> list[Job]:
    """Every cell and seed of a run. It raises where a cell's plug-in is missing."""
    cells = {name: Cell.parse(manifest.settings["cells"][name]) for name in manifest.cells}
    return plan(cells, manifest.settings["seeds"])


def open_records(store: Store, manifest: Manifest, jobs: list[Job]) -> None:
    """Start a record for each job, with the shared settings, and note it in the manifest."""
    settings = manifest.settings
    source = Source(manifest.input_name, manifest.input_uri, manifest.input_sha256)
    tags = {"run_id": manifest.run_id, "pipeline": "+".join(manifest.pipelines)}
    shared = flat({key: settings[key] for key in ("split", "groups")})
    shared |= {"data": source.label, "data.sha256": source.sha256, "pipeline": tags["pipeline"]}
    for key in "k_core", "min_rating", "repeats":
        shared[f"data.{key}"] = settings["data"].get(key)
    taken = store.names()
    for number, job in enumerate(progress(jobs, "opening MLflow run"), len(taken) + 1):
        run = store.start(unused_name(job.namespace, taken), tags, [source])
        manifest.mlflow_runs[job.namespace] = run
        own = {"cell": short_name(job.name, settings["cells"]), "seed": job.seed}
        if job.cell.point:
            own |= {"sweep.setting": job.cell.point.setting, "sweep.value": job.cell.point.value}
        store.log(run, shared | own | {"Run number": number}, [], {"cell": job.name})


def close_records(store: Store, manifest: Manifest, folder: Path, outputs: Outputs) -> None:
    """Log the results of a run that has ended to those of its records that are still open."""
    report = manifest.artifacts.get("report")
    for job in jobs_of(manifest):
        run = manifest.mlflow_runs.get(job.namespace)
        if run is None or store.status(run) != "RUNNING":
            continue
        is_done = _last_output(job, manifest) in outputs.names
        figures = _figures(job, outputs) if is_done else []
        params = _params(job, manifest, outputs, is_done) | _headline(figures, manifest)
        store.log(run, params, figures, _versions(job, manifest))
        if report:
            store.attach(run, folder / report.path)
        is_wanted = job.namespace in manifest.settings["mlflow"]["log_models"]
        if is_done and is_wanted and manifest.status == "finished":
            uri = store.log_model(run, job.name, outputs.recommender(job.name))
            log.info("%s is logged as the MLflow model %s", job.name, uri)
        store.end(run, "FINISHED" if is_done else _status_of_unfinished(job, manifest))


def _last_output(job: Job, manifest: Manifest) -> str:
    is_scored = manifest.settings["split"]["score_on"] != "nothing"
    return f"{job.namespace}.{'metrics' if is_scored else 'recommendations'}"


def _status_of_unfinished(job: Job, manifest: Manifest) -> str:
    """A job that an error struck has FAILED, and one that was only stopped is KILLED."""
    if manifest.status == "finished":  # only some of its nodes were asked for
        return "FINISHED"
    is_struck = manifest.failed_in in (None, job.namespace, job.owner)
    return "FAILED" if manifest.status == "failed" and is_struck else "KILLED"


def _params(job: Job, manifest: Manifest, outputs: Outputs, is_done: bool) -> dict[str, Any]:
    """The cell as it was trained, which may not be as it was declared."""
    cell = job.cell
    if is_done:
        cell = outputs.load(job.chosen) if job.chosen else cell
        cell = cell.for_catalog(len(outputs.load("popularity")))
    # Every cell logs every name, so that the comparison's rows line up.
    names = [key for other in manifest.settings["cells"].values() for key in flat(other)]
    names += [f"model.{key}" for kind in Model.members.values() for key in kind.model_fields]
    names += [f"reranker.{key}" for key in AutoReranker.model_fields if key != "of"]
    params = dict.fromkeys(names, UNUSED) | flat(cell.model_dump())
    name = short_name(job.name, manifest.settings["cells"])
    params["chosen"] = f"{name}: {cell.label}" if job.chosen and is_done else UNUSED
    params = {key: params[key] for key in params if key.partition(".")[0] not in NOT_LOGGED}
    return params | _labels(cell)


def _figures(job: Job, outputs: Outputs) -> list[Point]:
    figures: list[Point] = []
    if f"{job.owner}.losses" in outputs.names:
        losses = outputs.load(f"{job.owner}.losses")
        figures.append(
            ("training_seconds", outputs.load(f"{job.owner}.timing")["seconds"].sum(), 0)
        )
        for term in losses.columns.drop("epoch"):
            # A closed-form model has no loss; NaN keeps its metric names like the others'.
            curve = list(zip(losses[term], losses["epoch"], strict=True)) or [(float("nan"), 0)]
            figures += [(f"loss_{term}", value, epoch) for value, epoch in curve]
    if f"{job.namespace}.metrics" in outputs.names:
        figures += points(outputs.load(f"{job.namespace}.metrics"))
    return figures


def _versions(job: Job, manifest: Manifest) -> dict[str, str]:
    names = ["train", "test", "popularity", f"{job.owner}.examples", f"{job.owner}.weights"]
    names += [f"{job.namespace}.recommendations", f"{job.namespace}.metrics"]
    found = {name: manifest.artifacts.get(name) for name in names}
    return {f"version.{n.rpartition('.')[2]}": a.version for n, a in found.items() if a}


def _headline(figures: list[Point], manifest: Manifest) -> dict[str, Any]:
    """MLflow's Compare opens on the first three parameters that differ, and capitals sort first.

    It puts long values on wrong lines. So these figures, the labels and the run's number lead, of
    which three always differ.
    """
    k = EvaluationSettings.parse(manifest.settings["evaluation"]).k
    values = {name: round(value, 4) for name, value, _ in figures}
    names = {"Accuracy NDCG": "ndcg", "Bias Gini": "opportunity_gini"}
    return {name: values.get(f"{metric}_at_{k}", UNUSED) for name, metric in names.items()}


def _labels(cell: Cell) -> dict[str, str]:
    """A cell's treatment and model, in values that are short enough for an axis."""
    parts = cell.mining, cell.objective, cell.reranker
    kinds = [part.kind.rpartition(".")[2] for part in parts if part]
    kinds = [kind for kind in kinds if kind not in ("uniform", "plain")]
    treatment = "+".join(kinds) or "none"
    if len(treatment) > LONGEST_LABEL and len(kinds) > 1:
        treatment = f"{len(kinds)} stages"
    labels = {"Bias treatment": treatment, "Model": cell.model.kind.rpartition(".")[2]}
    return {name: value[:LONGEST_LABEL] for name, value in labels.items()}
