"""A budget of accuracy, with an allowance for the luck of the rows that it is judged on."""

from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field
from scipy.special import ndtri

CONFIDENCE = 0.9
# Between successive validation splits of five logs, a treatment's cost grew by about a tenth.
DRIFT = 0.1


def _share(value: Any) -> Any:
    return float(value[:-1]) / 100 if isinstance(value, str) and value.endswith("%") else value


Share = Annotated[float, Field(ge=0, lt=1), BeforeValidator(_share)]


def assured_ndcg(treated: np.ndarray, untreated: np.ndarray) -> float:
    """The treated NDCG, less an allowance for luck and for drift.

    Both arrays have one NDCG a user. The error is the paired one of a ratio of means, times
    sqrt(2), since the rows to come have as much luck as these.
    """
    kept = treated.mean() / (untreated.mean() or 1)
    error = np.std(treated - kept * untreated) / np.sqrt(len(treated))
    drift = DRIFT * max(untreated.mean() - treated.mean(), 0)
    return float(treated.mean() - drift - ndtri(CONFIDENCE) * np.sqrt(2) * error)
