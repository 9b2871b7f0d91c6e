"""A cell or a repair as an MLflow model. MLflow stores this file's text, so nothing is pickled."""

from pathlib import Path
from typing import Any

import mlflow
import pandas as pd

from popbias_pipeline.errors import UserError
from popbias_pipeline.recommender import Occasion, Recommender, open_repair


class Served(mlflow.pyfunc.PythonModel):
    """Each row is a request, the parameter `k` is the lists' length, and `exclude` names items.

    MLflow cannot tell an empty parameter from none, so `[""]` says that no item is excluded.

    A cell takes a `user_id`, or a basket of `items`. A repair takes `items`, their `scores` and, if
    it needs one, the user's `history`. A basket or a history is ids, or a record for each of the
    user's rows. With `items`, a row may also name what was `shown`, and its `time`.
    """

    def load_context(self, context: Any) -> None:
        """Open the saved cell or repair."""
        cell = context.artifacts.get("cell")
        repair = context.artifacts.get("repair")
        self.recommender = cell and Recommender.load(Path(cell))
        self.repair = repair and open_repair(repair)

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        """The lists of all requests."""
        params = params or {}
        how = {"k": params.get("k", 10), "exclude": params.get("exclude") or None}
        requests = model_input.to_dict("records")
        if self.repair:
            return pd.DataFrame({"items": [self._repaired(request, how) for request in requests]})
        if "items" in model_input:
            lists = pd.concat([self._list(n, row, how) for n, row in enumerate(requests)])
        elif "user_id" in model_input:
            lists = self.recommender.recommend(model_input["user_id"], **how).assign(
                unknown_items=0
            )
        else:
            raise UserError("Give a user_id, or a basket of items.")
        lists = lists.reset_index(drop=True)
        return lists.assign(score=lists["score"].astype(object).where(~lists["fallback"], None))

    def _repaired(self, request: dict[str, Any], how: dict[str, Any]) -> list[Any]:
        history = _list_in(request, "history")
        how = how | _occasion_of(request)
        return self.repair.apply(request["items"], request["scores"], history, **how)

    def _list(self, number: int, request: dict[str, Any], how: dict[str, Any]) -> pd.DataFrame:
        user = request.get("user_id")
        basket = _list_in(request, "items")
        if pd.notna(user) and not len(basket):
            return self.recommender.recommend([user], **how).assign(unknown_items=0)
        occasion = Occasion(how["exclude"], **_occasion_of(request))
        found, unknown = self.recommender.basket_list(basket, how["k"], occasion)
        found.insert(0, "user_id", str(user if pd.notna(user) else number))
        return found.assign(fallback=found["score"].isna(), unknown_items=unknown)


def _list_in(request: dict[str, Any], name: str) -> list[Any]:
    """A field that some rows of a request lack is NaN or None in those."""
    value: Any = request.get(name)
    return list(value) if pd.api.types.is_list_like(value) else []


def _occasion_of(request: dict[str, Any]) -> dict[str, Any]:
    time = request.get("time")
    return {"shown": _list_in(request, "shown") or None, "time": None if pd.isna(time) else time}


mlflow.models.set_model(Served())
