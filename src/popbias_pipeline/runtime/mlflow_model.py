"""A cell as an MLflow model. MLflow stores this file's text, so nothing is pickled."""

from pathlib import Path
from typing import Any

import mlflow
import pandas as pd

from popbias_pipeline.recommender import Recommender


class CellModel(mlflow.pyfunc.PythonModel):
    """Takes a `user_id` column and the parameter `k`; returns those users' lists."""

    _skip_type_hint_validation = True

    def load_context(self, context: Any) -> None:
        self.recommender = Recommender.load(Path(context.artifacts["cell"]))

    def predict(self, context: Any, model_input: Any, params: Any = None) -> pd.DataFrame:
        lists = self.recommender.recommend(model_input["user_id"], (params or {}).get("k", 10))
        return lists.assign(score=lists["score"].astype(object).where(~lists["fallback"], None))


mlflow.models.set_model(CellModel())
