"""From a saved folder to a recommender or a repair that is ready to serve."""

from pathlib import Path

from popbias_pipeline.models import External
from popbias_pipeline.recommender.recommender import Recommender
from popbias_pipeline.recommender.repair import Repair

OF_A_REPAIR = "repair.json", "repair/repair.json"


def open_repair(folder: Path | str) -> Repair:
    """Open a saved repair. It loads no TensorFlow, Kedro or MLflow.

    Args:
        folder: The repair's own, or the `--out` of `popbias rerank`.
    """
    return Repair.load(Path(folder).expanduser(), OF_A_REPAIR).warmed_up()


def open_recommender(folder: Path | str) -> Recommender | Repair:
    """Open whatever `save` wrote to a folder: a recommender from `fit`, or a repair.

    Args:
        folder: The one that `save` was given.
    """
    found = Recommender.load(Path(folder).expanduser())
    return Repair(*found.parts).warmed_up() if isinstance(found.cell.model, External) else found
