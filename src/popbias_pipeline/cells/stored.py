"""A fitted cell as it is stored: its settings and, apart from them, what it has learnt."""

from typing import Any

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.rerankers import Balance
from popbias_pipeline.rerankers.calibration import Calibration

# Up to format 5, `auto` had these settings of the re-rankers `power` and `exposure`.
OF_POWER = {"power", "shrink"}
OF_EXPOSURE = {"beta", "rounds", "step", "decay"}


def as_stored(cell: Cell) -> dict[str, Any]:
    """The cell in values that JSON can hold."""
    stored = cell.model_dump(mode="json")
    if isinstance(cell.reranker, Balance) and cell.reranker.calibration:
        stored["calibration"] = cell.reranker.calibration.model_dump(mode="json")
    return stored


def restored(stored: dict[str, Any]) -> Cell:
    """The cell from what `as_stored` gave, at any format. Other keys are ignored."""
    settings = current_settings(stored)
    cell = Cell.parse({name: settings[name] for name in Cell.model_fields if name in settings})
    learnt = stored.get("calibration") or (stored.get("reranker") or {}).get("calibration")
    if not (isinstance(cell.reranker, Balance) and learnt):
        return cell
    reranker = cell.reranker.with_calibration(Calibration.parse(learnt))
    return cell.model_copy(update={"reranker": reranker})


def current_settings(stored: dict[str, Any]) -> dict[str, Any]:
    """A stored cell's settings as they are written now, such that it still gives its lists.

    A stored re-ranker names every setting. One that lacks `discoveries` reserved no place for them.
    """
    model = dict(stored["model"])
    if model["kind"] == "external":
        model.pop("drops_bought", None)
    if not stored.get("reranker"):
        return stored | {"model": model}
    reranker = {"discoveries": 0} | stored["reranker"]
    if reranker["kind"] == "balance":
        reranker.pop("calibration", None)
    if reranker["kind"] == "auto":
        passed_on = {name: reranker.pop(name, None) for name in OF_POWER | OF_EXPOSURE}
        if given := {name: value for name, value in passed_on.items() if value is not None}:
            is_power = given.keys() <= OF_POWER and not (
                reranker.get("by") or reranker.get("strength")
            )
            reranker["of"] = {"kind": "power" if is_power else "exposure"} | given
    return stored | {"model": model, "reranker": reranker}
