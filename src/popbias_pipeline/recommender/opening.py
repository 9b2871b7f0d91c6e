"""From a saved folder to a recommender or a repair that is ready to serve."""

from pathlib import Path

from popbias_pipeline.models import External
from popbias_pipeline.recommender import saving
from popbias_pipeline.recommender.recommender import Recommender
from popbias_pipeline.recommender.repair import Repair


def open_repair(folder: Path | str) -> Repair:
    """Open a saved repair: its own folder, or the `--out` of `popbias rerank`.

    It loads no TensorFlow, Kedro or MLflow.
    """
    fitted = saving.load(Path(folder).expanduser(), ("repair.json", "repair/repair.json"))
    return Repair(*fitted).warmed_up()


def open_recommender(folder: Path | str) -> Recommender:
    """Open whatever `save` wrote to a folder: a recommender from `fit`, or a repair."""
    fitted = saving.load(Path(folder).expanduser())
    if isinstance(fitted.cell.model, External):
        return Repair(*fitted).warmed_up()
    return Recommender(*fitted)
