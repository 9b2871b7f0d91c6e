"""What `popbias rerank` gives: the lists, any new repair, and any audit of them."""

from pathlib import Path

import pandas as pd

from popbias_pipeline.evaluation.budgets import as_settings
from popbias_pipeline.io.formats.folders import Content, Files
from popbias_pipeline.recommender.fitting import FittedRepair
from popbias_pipeline.recommender.repair import Repair
from popbias_pipeline.recommender.saving import chosen_on_file
from popbias_pipeline.report.audit import Audit
from popbias_pipeline.report.result import Result
from popbias_pipeline.workflows.repair import RERANKED

HELD_OUT = "held_out.parquet"  # the test rows that had no part in the choice
NO_FIGURES = pd.DataFrame({"cell": ["repair"], "metric": None, "value": None})


def report_batch(repair: Repair, file: Path, lists: Content, audit: Audit | None = None) -> Result:
    """A saved repair's lists, which are to be written to `file`, with any audit of them."""
    parts: dict[str, Files] = {"audit": {}, "repair": {}}
    parts["lists"] = {file.name: lists} | chosen_on_file(repair.chosen_on)
    settings = {"reranker": repair.reranker.model_dump(), "k": repair.k}
    settings |= as_settings(repair.cell.budgets)
    words = f"Lists:  {file}"
    if audit is None:
        return Result(parts=parts, words=words, figures=NO_FIGURES, settings=settings)
    return Result(
        parts=parts | audit.parts,
        words=f"{words}\n{audit}",
        figures=audit.metrics[audit.metrics["cell"] == RERANKED].assign(cell="repair"),
        settings=settings | audit.settings,
        broken_budgets=audit.broken_budgets,
    )


def report_fit(
    fitted: FittedRepair, file: Path, lists: pd.DataFrame, audit: Audit | None
) -> Result:
    """The same for a repair that was just fitted, with the repair itself and its trials."""
    repair = fitted.repair
    result = report_batch(repair, file, lists, audit)
    files = dict(result.parts["lists"])
    if fitted.trials is not None:
        files["trials.parquet"] = fitted.trials
    if audit is not None:
        files[HELD_OUT] = audit.audited.prepared.parts.rated_test
    result.parts |= {"lists": files, "repair": in_own_folder(repair)}
    result.words = f"Repair: {file.with_name('repair')}, {repair.reranker.label}\n{result}"
    return result


def in_own_folder(repair: Repair) -> Files:
    """A repair's files, as they lie beside its lists."""
    return {f"repair/{name}": content for name, content in repair.files().items()}
