"""The last stage of a run."""

from collections.abc import Collection, Sequence

from kedro.pipeline import Node, Pipeline

from popbias_pipeline.cells.plan import Job
from popbias_pipeline.pipelines.reporting import nodes
from popbias_pipeline.report.curves import Curves
from popbias_pipeline.report.findings import Findings
from popbias_pipeline.report.plots import PLOTS
from popbias_pipeline.report.tables import TABLES

FIRST_SEED = ("per_user", "per_item", "by_group", "recommendations", "losses", "item_scores")


def create_pipeline(jobs: Sequence[Job], made: Collection[str]) -> Pipeline:
    """Gather those of the jobs' artifacts that are `made`."""
    results = {
        f"{job.name}.{job.seed}.{artifact}": dataset
        for job in jobs
        for artifact in (*nodes.EVERY_SEED, *(FIRST_SEED if job.seed == jobs[0].seed else ()))
        if (dataset := f"{job.owner if artifact == 'losses' else job.namespace}.{artifact}") in made
    }
    findings = _same(*Findings._fields)
    plots = {name: f"{name}_plot" for name in PLOTS}
    names = [*TABLES, "exposure_table"]
    tables = _same(*names) | {f"{n}.{end}": f"{n}_{end}" for n in names for end in ("csv", "tex")}
    compared = _same("references", "train", "test") | _params("evaluation", "cells") | results
    about = _same(
        "train", "test", "cut", "requests", "dropped", "left_out", "reading", "titles"
    ) | _params("data", "split", "evaluation", "cells")
    of_items = _same("titles") | _params("evaluation", "cells") | findings
    about |= _same("buried") | _params("groups") | {"run": "params:cell_plan.run"}
    about |= {f"chosen.{job.name}": job.chosen for job in jobs[::-1] if job.chosen}
    curves = _same(*Curves._fields) if any(job.cell.point for job in jobs) else {}
    draws = {f"{job.name}.{job.seed}": f"{job.namespace}.draws" for job in jobs}
    exported = _same("reading") | _params("data", "cells") | findings | curves
    files = ["curves_pdf", "at_equal_accuracy_tex"]
    of_curves = []
    if curves:
        of_curves = [
            Node(nodes.trace_curves, _params("cells") | draws, list(curves), name="trace_curves"),
            Node(nodes.export_curves, exported, files, name="export_curves"),
        ]
    return Pipeline(
        [
            *of_curves,
            Node(nodes.compare_cells, compared, findings, name="compare_cells"),
            Node(nodes.make_tables, _same("titles") | findings, tables, name="make_tables"),
            Node(nodes.find_buried, of_items, "buried", name="find_buried"),
            Node(nodes.draw_plots, _params("cells") | findings | curves, plots, name="draw_plots"),
            Node(nodes.write_report, about | findings | curves, "report", name="write_report"),
        ],
        namespace="reporting",
        prefix_datasets_with_namespace=False,
    )


def _same(*names: str) -> dict[str, str]:
    return {name: name for name in names}


def _params(*names: str) -> dict[str, str]:
    return {name: f"params:{name}" for name in names}
