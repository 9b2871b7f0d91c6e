"""What a reader sees a repair's systems called. Its files keep the short names."""

import pandas as pd

from popbias_pipeline.recommender.repair import ORIGINAL, RERANKED, RESCORED

YOURS, REPAIR, RESCORING = "your model", "the repair", "re-scoring alone"
NAMES = {ORIGINAL: YOURS, RERANKED: REPAIR, RESCORED: RESCORING}
LOOKS = {name: look for look, name in enumerate(NAMES.values())}


def as_shown(table: pd.DataFrame) -> pd.DataFrame:
    """A table of a repair's systems, under those names."""
    return table.replace({name: NAMES for name in ("cell", "against") if name in table})


def upper_first(subject: str) -> str:
    """The start of a sentence. A cell's or a file's name stays as it is spelt."""
    return subject[0].upper() + subject[1:] if subject.startswith(tuple(LOOKS)) else subject
