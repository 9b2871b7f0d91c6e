"""Score outside lists with the code that scores our own."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from popbias_pipeline.data.history import History
from popbias_pipeline.data.ingest import Log, read_titles
from popbias_pipeline.data.popularity import popularity_stats
from popbias_pipeline.data.split import in_history_order
from popbias_pipeline.evaluation.bootstrap import metric_draws
from popbias_pipeline.evaluation.metrics import evaluate
from popbias_pipeline.evaluation.references import reference_metrics
from popbias_pipeline.evaluation.truth import Truth, has
from popbias_pipeline.options import Options
from popbias_pipeline.outside.lists import require_match
from popbias_pipeline.report.export import exports
from popbias_pipeline.report.findings import System, gather
from popbias_pipeline.report.page import data_facts, page
from popbias_pipeline.report.plots import draw_all
from popbias_pipeline.report.tables import all_tables, console_table
from popbias_pipeline.storage import whole_file, write_table

log = logging.getLogger(__name__)


@dataclass(repr=False)
class Audit:
    """`metrics` has `cell`, `metric`, `k` and `value`; `checks` counts oddities in the lists."""

    metrics: pd.DataFrame
    differences: pd.DataFrame
    checks: pd.DataFrame
    report: str
    _tables: dict[str, pd.DataFrame]
    _files: dict[str, bytes]

    def __str__(self) -> str:
        k = self._tables["table1"]["k"].iloc[0]
        return f"At k = {k}:\n{console_table(self._tables['summary'], k)}"

    def save(self, folder: Path | str) -> None:
        for name, table in self._tables.items():
            write_table(Path(folder, f"{name}.parquet"), table)
        for name, content in self._files.items():
            with whole_file(Path(folder, name)) as scratch:
                scratch.write_bytes(content)


def history_of(train: pd.DataFrame, options: Options) -> History:
    return History.of(in_history_order(train, 0), popularity_stats(train, options.groups))


def audit_lists(data: Log, lists: Mapping[str, pd.DataFrame], options: Options) -> Audit:
    """Every system after the first is compared with the first."""
    train, test, settings = data.rows, data.given_test, options.evaluation
    assert test is not None
    require_match("item of the test data", test["item_id"], train["item_id"], "the training data")
    listed = pd.concat([rows["user_id"] for rows in lists.values()])
    truth = Truth(history_of(train, options), test, listed)
    systems, counts = {}, {}
    for name, rows in lists.items():
        require_match(f"user of {name}", rows["user_id"], test["user_id"], "the test data")
        require_match(
            f"item of {name}", rows["item_id"], truth.item_ids, "the training or test data"
        )
        counts[name] = oddities(truth, rows, settings.k)
        log.info("%s: %s", name, _worded(counts[name]))
        metrics, per_user, per_item = evaluate(truth, rows, settings.cutoffs)
        draws = metric_draws(truth, rows, settings.k, settings.resamples)
        systems[name] = System(per_user, per_item, rows, [metrics], [draws])

    first, *others = lists
    references = reference_metrics(truth, settings.cutoffs)
    findings = gather(systems, dict.fromkeys(others, (first,)), references, test, settings.k)
    titles = read_titles(options.data)
    report = page(
        findings,
        draw_all(findings),
        title=", ".join(lists),
        descriptions={name: f"Lists as given, with {_worded(counts[name])}." for name in lists},
        facts=data_facts(train, test, data.dropped),
        titles=titles,
    )
    checks = pd.DataFrame(counts).T.reset_index(names="cell")
    tables = {name: table for name, table in all_tables(findings, titles).items() if len(table)}
    files = exports(tables) | {"report.html": report}
    tables |= {"summary": findings.summary, "differences": findings.differences, "checks": checks}
    for name, system in systems.items():
        own = {
            "metrics": system.metrics[0],
            "per_user": system.per_user,
            "per_item": system.per_item,
        }
        tables |= {f"{name}/" * bool(others) + kind: table for kind, table in own.items()}
    metrics = findings.summary[["cell", "metric", "k", "value"]]
    return Audit(metrics, findings.differences, checks, report.decode(), tables, files)


def oddities(truth: Truth, lists: pd.DataFrame, k: int) -> dict[str, int]:
    shown, history = truth.match(lists), truth.history
    has_list = np.bincount(shown.users, minlength=truth.shape[0]) > 0
    filled = np.bincount(shown.users[shown.ranks <= k], minlength=truth.shape[0])
    found = {
        "repeated_items": shown.repeat,
        "unknown_items": shown.items < 0,
        "items_already_seen": has(history.seen, shown.users, shown.items),
        "users_absent_from_train": has_list[history.n_users :],
        "test_users_with_no_list": ~has_list & (truth.per_user > 0),
        "short_lists": has_list & (filled < k),
    }
    return {name: int(flags.sum()) for name, flags in found.items()}


def _worded(counts: Mapping[str, int]) -> str:
    found = [f"{name.replace('_', ' ')}: {count:,}" for name, count in counts.items() if count]
    return "; ".join(found) or "no repeated, unknown or seen item, and none short or missing"
