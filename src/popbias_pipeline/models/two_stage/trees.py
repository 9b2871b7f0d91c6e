"""Boosted trees. XGBoost learns them, and they are kept as four small matrices.

So they are stored in Parquet with the other weights, and serving needs neither XGBoost nor the
tenth of a millisecond that each of its calls takes to start.
"""

import json
from typing import Any

import numpy as np
from scipy.special import logit

from popbias_pipeline.core.lazy import Lazy
from popbias_pipeline.models.base import Weights

kernels = Lazy("popbias_pipeline.models.two_stage.tree_kernels")


def boost(
    signals: np.ndarray,
    is_hit: np.ndarray,
    rising: list[bool],
    trees: int,
    depth: int,
    rate: float,
    seed: int,
) -> tuple[Any, list[float]]:
    """XGBoost's model of the hits, and its log loss after each tree.

    More of a signal that is marked as `rising` never lowers the chance.
    """
    import xgboost

    settings = {
        "objective": "binary:logistic",
        "base_score": float(is_hit.mean()),
        "max_depth": depth,
        "eta": rate,
        "lambda": 20,
        "min_child_weight": 3,
        "colsample_bynode": 0.6,
        "max_bin": 128,
        "monotone_constraints": tuple(map(int, rising)),
        "seed": seed,
        "nthread": 1,  # sums then round alike on any machine
    }
    rows = xgboost.QuantileDMatrix(signals, is_hit, max_bin=128, nthread=1)
    record: dict[str, Any] = {}
    booster = xgboost.train(
        settings, rows, trees, evals=[(rows, "rows")], evals_result=record, verbose_eval=False
    )
    return booster, record["rows"]["logloss"]


def as_matrices(booster: Any, depth: int, start: float) -> Weights:
    """A row a tree, each made full: node n has the children 2n + 1 and 2n + 2.

    `start` is the chance before any tree, and is added to the first one's leaves.
    """
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    inner = 2**depth - 1
    signals = np.zeros((len(trees), inner), np.float32)
    cuts = np.zeros((len(trees), inner), np.float32)
    missing_right = np.zeros((len(trees), inner), np.float32)
    leaves = np.zeros((len(trees), inner + 1), np.float32)
    for row, tree in enumerate(trees):
        left = np.array(tree["left_children"])
        children = np.column_stack([left, tree["right_children"]])
        values = np.array(tree["split_conditions"], np.float32)  # a leaf's is its value
        nodes = np.zeros(1, int)
        for level in range(depth):
            places = slice(2**level - 1, 2 ** (level + 1) - 1)
            signals[row, places] = np.array(tree["split_indices"])[nodes]
            cuts[row, places] = values[nodes]
            missing_right[row, places] = 1 - np.array(tree["default_left"])[nodes]
            # A leaf above the last level stands for both of its children.
            nodes = np.where(left[nodes, None] < 0, nodes[:, None], children[nodes]).ravel()
        leaves[row] = values[nodes]
    leaves[0] += logit(start)
    return {
        "tree_signals": signals,
        "tree_cuts": cuts,
        "tree_missing_right": missing_right,
        "tree_leaves": leaves,
    }


def log_odds(weights: Weights, signals: np.ndarray) -> np.ndarray:
    """The sum of the trees' leaves, for each row of signals."""
    cuts = weights["tree_cuts"]
    missing_right = weights.get("tree_missing_right")
    if missing_right is None:  # format 3 sent every NaN left
        missing_right = np.zeros_like(cuts)
    return kernels.sum_of_leaves(
        signals, weights["tree_signals"], cuts, missing_right, weights["tree_leaves"]
    )
