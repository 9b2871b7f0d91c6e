"""What an audit says of its findings."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from popbias_pipeline.data.fold import values_of
from popbias_pipeline.report.answer import Opening, answer, pitfalls, said_once
from popbias_pipeline.report.burial import buried_words, meaning, newly_buried, newly_buried_words
from popbias_pipeline.report.console import console
from popbias_pipeline.report.findings import Findings
from popbias_pipeline.report.frontier import repair_curve
from popbias_pipeline.report.inputs import Inputs
from popbias_pipeline.report.names import REPAIR, RESCORING
from popbias_pipeline.report.page import page
from popbias_pipeline.report.pages import Pages
from popbias_pipeline.report.products import Products
from popbias_pipeline.report.repair import (
    repair_descriptions,
    repair_details,
    repair_notes,
    repair_opening,
)
from popbias_pipeline.report.sentences import Sentence, better_and_worse
from popbias_pipeline.report.wording import Wording
from popbias_pipeline.workflows.audit import Audited
from popbias_pipeline.workflows.checks import faults, reorders, worded
from popbias_pipeline.workflows.repair import RepairFacts
from popbias_pipeline.workflows.stock import BESTSELLERS

APART = Sentence(
    "These systems:",
    "they have few or no users in common, so each is scored on its own users. A difference may "
    "come from who those are, and IEO and coverage also move with their number.",
)


@dataclass
class AuditView:
    """What the page and the terminal say. `findings` has the systems under their readers' names."""

    audited: Audited
    repair: RepairFacts | None
    findings: Findings
    titles: pd.DataFrame
    inputs: Inputs
    buried: pd.DataFrame

    def __post_init__(self) -> None:
        options = self.audited.prepared.options
        self.evaluation = options.evaluation
        self.wording = Wording.of(options.data, options.groups, options.split.task)
        self.names = dict(zip(self.audited.systems, self.findings.cells, strict=True))
        retrained = [] if self.repair else self.findings.cells
        self.newly_buried = newly_buried(self.findings, self.titles, self.evaluation, retrained)

    def page(self, settings: str) -> str:
        """The report."""
        parts = self.audited.prepared.parts
        checks = self.audited.checks
        descriptions = {name: f"Your lists. {worded(own)}" for name, own in checks.items()}
        treatments = {}
        charts = {}
        if self.repair:
            fitted, trials, original = self.repair.fitted
            descriptions = repair_descriptions(fitted.cell)
            treatments = {REPAIR: fitted.cell.label}
            if trials is not None and original:
                charts["curve"] = repair_curve(trials, original)
        test = parts.test if len(parts.test) else None
        excluded = self.repair.excluded if self.repair else []
        return page(
            self.findings,
            title="a repair" if self.repair else ", ".join(self.findings.cells),
            opening=self.opening,
            cautions=self.cautions,
            descriptions=descriptions,
            facts=self.inputs.facts(parts.train, test, self.wording.asker) | {"Settings": settings},
            titles=self.titles,
            wording=self.wording,
            settings=treatments,
            products=Products.of(
                self.findings, self.titles, self.evaluation, self.newly_buried, excluded
            ),
            burial=self.burial,
            details=self.details,
            charts=charts,
            pages=self.pages,
        )

    def in_words(self) -> str:
        """The same for the terminal."""
        notes = self.wording.said(self.opening.sentences) if self.repair else []
        for name in self.findings.untreated:
            notes += newly_buried_words(self.newly_buried, name) if name != RESCORING else []
        notes += self.wording.said(self.burial) if len(self.buried) else []
        notes += [*self.details, *self.cautions, self.opening.decision]
        return console(self.findings, notes, self.audited.on_shared_users, self.wording)

    @cached_property
    def opening(self) -> Opening:
        """The decision, and what was gained and lost."""
        findings = self.findings
        if self.repair:
            opening = repair_opening(findings, self.newly_buried, self.repair.fitted)
        else:
            opening = answer(findings, self.newly_buried, self.audited.on_shared_users)
        first, *others = self.audited.systems.values()
        if findings.is_scored and not self.audited.apart and (self.repair or len(others) == 1):
            opening.sentences.append(
                better_and_worse(first.per_user, others[-1].per_user, findings.k)
            )
        return opening

    @cached_property
    def cautions(self) -> list[Sentence]:
        """The weightiest first."""
        test = self.audited.prepared.parts.test
        of_repair = repair_notes(self.findings, self.repair) if self.repair else []
        of_lists = []
        if self.audited.apart:
            of_lists.append(APART)
        for name, counts in self.audited.checks.items():
            rows = self.audited.rows[name]
            if found := faults(counts, rows, test["user_id"].nunique(), self.findings.k):
                of_lists.append(Sentence(f"{self.names[name]}:", f"{', and '.join(found)}."))
        of_lists = said_once(of_lists)
        of_lists += pitfalls(self.findings, self.opening, self.audited.on_shared_users)
        of_files = self.inputs.cautions(len(test))
        return [*self.wording.said(of_repair), *of_files, *self.wording.said(of_lists)]

    @cached_property
    def details(self) -> list[Sentence]:
        """What a page folds away."""
        sentences = repair_details(self.findings, self.repair) if self.repair else []
        for name, counts in self.audited.checks.items():
            if "slots" in counts:
                sentences.append(Sentence(f"{self.names[name]}:", f"{reorders(counts)}."))
        return self.wording.said(sentences)

    @cached_property
    def burial(self) -> list[Sentence]:
        """How many items are buried, and what they sold for."""
        log, parts, dataset, *_ = prepared = self.audited.prepared
        sold = prepared.all_later_rows if len(parts.test) else parts.train
        period = "in the test" if len(parts.test) else "in train"
        if len(parts.test) and (dates := log.readings[-1].dates):
            period = f"from {dates[0]} to {dates[1]}"
        values = values_of(sold, dataset.catalog.table)
        total = np.nan if values is None else np.nansum(values)
        words = buried_words(self.buried, self.findings.cells, self.evaluation, period, total)
        of_lead = self.newly_buried[self.newly_buried["cell"] == self.findings.lead]
        if count := (of_lead["place"] <= BESTSELLERS).sum():
            rest = (
                f"{words.rest} The newly buried include {count} of the {BESTSELLERS} bestsellers."
            )
            words = words._replace(rest=rest)
        return [meaning(self.evaluation), words]

    @cached_property
    def pages(self) -> Pages | None:
        """What lists for pages and carts add."""
        prepared = self.audited.prepared
        if prepared.options.split.task == "user":
            return None
        by_anchor = {
            self.names[name]: own.recommendations
            for name, own in self.audited.systems.items()
            if own.anchors is not None
        }
        requests = prepared.parts.requests
        return Pages.of(self.findings, requests, self.titles, by_anchor, prepared.all_later_rows)
