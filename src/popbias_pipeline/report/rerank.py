"""What `popbias rerank` gives: the lists, any new repair, and any audit of them."""

import time
from pathlib import Path

import numpy as np
import pandas as pd

from popbias_pipeline.data.candidates import ANCHOR, REQUEST, USER
from popbias_pipeline.data.cut import DAY
from popbias_pipeline.evaluation.budgets import as_settings
from popbias_pipeline.evaluation.opportunity import N_BANDS
from popbias_pipeline.io.formats.folders import Content, Files
from popbias_pipeline.recommender.fitting import FittedRepair
from popbias_pipeline.recommender.repair import RERANKED, Repair
from popbias_pipeline.recommender.saving import chosen_on_file
from popbias_pipeline.report.audit import Audit
from popbias_pipeline.report.result import Result
from popbias_pipeline.report.tables import percent
from popbias_pipeline.workflows.batch_checks import Night

HELD_OUT = "held_out.parquet"  # the test rows that had no part in the choice
NOUNS = {USER: "users", ANCHOR: "pages", REQUEST: "requests"}
NO_FIGURES = pd.DataFrame({"cell": ["repair"], "metric": None, "value": None})


def report_batch(repair: Repair, file: Path, lists: Content, audit: Audit | None = None) -> Result:
    """A saved repair's lists, which are to go to `file`, with the repair as it served them."""
    parts: dict[str, Files] = {"audit": {}, "repair": {}, "served": in_own_folder(repair)}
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
    result.parts |= {"lists": files, "repair": result.parts["served"], "served": {}}
    result.words = f"Repair: {file.with_name('repair')}, {repair.reranker.label}\n{result}"
    return result


def batch_summary(night: Night, saved: Repair, size: tuple[int, int]) -> str:
    """What a batch read and made, how old its repair is, and how far its lists have drifted."""
    read = night.read
    noun = NOUNS[night.first.key]
    words = f"{read.lists:,} {noun} with {read.candidates:,} candidates"
    words += f", of which the repair knows {read.known:,}"
    if night.first.key == USER and len(night.first.histories):
        words += f"; {read.with_history:,} users have {read.history_rows:,} rows of history"
    lines = [f"Read:   {words}", f"Made:   {size[1]:,} rows for {size[0]:,} {noun}"]
    lines.append(f"Age:    {_age(night.repair, is_refreshed=night.repair is not saved)}")
    if night.drift is not None:
        fitted = np.array(saved.schema.exposure)
        today = night.slots / night.slots.sum()
        band = np.abs(today - fitted).argmax()
        lines.append(
            f"Drift:  {percent(night.drift)} of the places would have to change band "
            f"to match the fit. Band {band + 1} of {N_BANDS}, counted from the rarest items, moved "
            f"most: from {percent(fitted[band])} to {percent(today[band])}."
        )
    return "\n".join(lines)


def _age(repair: Repair, is_refreshed: bool) -> str:
    fitted_until = repair.schema.fitted_until
    known_until = repair.schema.known_until or repair.dataset.cut.clock
    state = "It was refreshed, and" if is_refreshed else "No newer --train was given, so it"
    if known_until is None:
        return f"{state} knows {repair.dataset.popularity.sum():,} pairs, which have no dates."
    days = (time.time() - known_until) // DAY
    words = f"{state} knows the rows up to {_date(known_until)}, {days:,.0f} days before today."
    if fitted_until is not None and fitted_until < known_until:
        earlier = (known_until - fitted_until) // DAY
        words += f" It was fitted {earlier:,.0f} days before that, on {_date(fitted_until)}."
    return words


def _date(seconds: float) -> str:
    return f"{pd.Timestamp(seconds, unit='s'):%Y-%m-%d}"


def in_own_folder(repair: Repair) -> Files:
    """A repair's files, as they lie beside its lists."""
    return {f"repair/{name}": content for name, content in repair.files().items()}
