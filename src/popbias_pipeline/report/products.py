"""The products that a page names: the most shown, and the most buried."""

from typing import NamedTuple

import pandas as pd

from popbias_pipeline.evaluation.settings import EvaluationSettings
from popbias_pipeline.report.findings import Findings
from popbias_pipeline.workflows.stock import are_buried

MOST_SHOWN = 10
MOST_BURIED = 3
MOST_NEWLY_BURIED = 3


class Products(NamedTuple):
    """Each table has a product's `name`, and its lists under the one or two `systems`."""

    systems: list[str]
    most_shown: pd.DataFrame
    buried: pd.DataFrame
    newly_buried: pd.DataFrame

    @classmethod
    def of(
        cls,
        findings: Findings,
        titles: pd.DataFrame,
        settings: EvaluationSettings,
        newly_buried: pd.DataFrame,
        excluded: list[str],
    ) -> "Products":
        """For the system that leads the page, and the one that it is compared with."""
        lead = findings.lead
        systems = list(dict.fromkeys([findings.untreated.get(lead, lead), lead]))
        items = findings.item_results[~findings.item_results["item_id"].isin(excluded)]
        before = items[items["cell"] == systems[0]].set_index("item_id")
        after = items[items["cell"] == lead].set_index("item_id").reindex(before.index)
        names = titles.set_index("item_id")["title"].reindex(before.index)
        table = pd.DataFrame(
            {
                "name": names.fillna(before.index.to_series()).astype("str"),
                "before": before["exposure"],
                "after": after["exposure"].fillna(0).astype(int),
                "popularity": before["popularity_now"],
            }
        )
        is_new = table.index.isin(newly_buried["item_id"][newly_buried["cell"] == lead])
        return cls(
            systems,
            table.nlargest(MOST_SHOWN, "before"),
            table[are_buried(before, settings)].nlargest(MOST_BURIED, "popularity"),
            table[is_new].nlargest(MOST_NEWLY_BURIED, "popularity"),
        )
