"""The settings of a run."""

import re
from collections.abc import Iterable
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.cells.plan import Seeds
from popbias_pipeline.data.membership import NEEDS_GROUPS
from popbias_pipeline.errors import UserError
from popbias_pipeline.models import External
from popbias_pipeline.recommender.options import Options
from popbias_pipeline.selection.tuning.space import Space
from popbias_pipeline.tracking.settings import Tracking
from popbias_pipeline.workflows.simulation import Simulation

RESERVED = ("most_popular", "random", "params", "parameters")


def _folder_name(name: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name) or "__" in name or name in RESERVED:
        raise ValueError(
            f"a cell's name is lower-case words joined by _, and not one of {RESERVED}"
        )
    return name


class Settings(Options):
    """Every setting of a run."""

    cells: dict[Annotated[str, AfterValidator(_folder_name)], Cell]
    pipelines: dict[str, Annotated[tuple[str, ...], Field(min_length=1)]] = Field(min_length=1)
    seeds: Seeds = (0,)
    mlflow: Tracking = Tracking()
    tune: Space = Space()
    simulate: Simulation = Simulation()
    from_run: str | None = None

    @model_validator(mode="after")
    def _groups_exist(self) -> Self:
        treated_by = [getattr(cell.reranker, "by", None) for cell in self.cells.values()]
        treated_by += [ranges.get("by") for ranges in self.tune.rerankers]
        if "group" in treated_by and not self.data.has_groups:
            raise ValueError(NEEDS_GROUPS)
        return self

    @model_validator(mode="after")
    def _given_lists_stay_as_they_are(self) -> Self:
        for name, cell in self.cells.items():
            if isinstance(cell.model, External) and cell.reranker:
                raise ValueError(f"cells.{name}: given lists are treated by `popbias rerank`")
        return self

    @model_validator(mode="after")
    def _repeats_are_stated(self) -> Self:
        if self.data.repeats == "auto":
            raise ValueError("data.repeats: a run states its protocol, so give drop or keep")
        return self

    @model_validator(mode="after")
    def _cells_exist(self) -> Self:
        lists = {f"pipelines.{name}": cells for name, cells in self.pipelines.items()}
        lists |= {f"cells.{name}.against": cell.against for name, cell in self.cells.items()}
        for where, names in (lists | {"mlflow.log_models": self.mlflow.log_models}).items():
            if unknown := [name for name in names if name not in self.cells]:
                raise ValueError(
                    f"{where}: no cell {unknown[0]!r}; there are {', '.join(self.cells)}"
                )
        return self

    def require_baskets(self, names: Iterable[str]) -> None:
        """Refuse cells that cannot score the pages or carts which the task asks for."""
        unfit = [name for name in names if not self.cells[name].takes_baskets]
        if unfit and self.split.task != "user":
            raise UserError(
                f"{unfit[0]} knows only the users that it trained on, so it cannot serve "
                f"split.task={self.split.task}. Use cells with an item-to-item model, such as "
                "those of the pipeline `recommended`."
            )

    @property
    def default_pipeline(self) -> str:
        """The first that is declared, or the first whose cells can all do the task."""
        for name, cells in self.pipelines.items():
            if self.split.task == "user" or all(self.cells[cell].takes_baskets for cell in cells):
                return name
        return next(iter(self.pipelines))

    def cells_of(self, pipelines: Iterable[str]) -> dict[str, Cell]:
        """The cells of these pipelines, each once."""
        lists = [self.pipelines[name] for name in pipelines]
        lists.sort(key=len, reverse=True)  # the longest sets the order of the report
        return {name: self.cells[name] for names in lists for name in names}
