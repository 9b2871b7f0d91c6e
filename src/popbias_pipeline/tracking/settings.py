"""Where MLflow's records go."""

from typing import Annotated

from popbias_pipeline.core.overrides import WORDS
from popbias_pipeline.core.spec import Spec


class Tracking(Spec):
    """The MLflow experiment, and the cells to log there as models."""

    experiment: str = "popbias"
    log_models: Annotated[tuple[str, ...], WORDS] = ()
