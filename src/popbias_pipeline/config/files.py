"""The settings of commands that work on plain files, and read no `conf`."""

from collections.abc import Mapping
from typing import Any, Self

from popbias_pipeline.core.overrides import merged, nested
from popbias_pipeline.io.formats.settings import FileSettings, ListColumns
from popbias_pipeline.io.inputs.impressions import ExperimentSettings
from popbias_pipeline.recommender.options import Options
from popbias_pipeline.tracking.settings import Tracking


class FileOptions(Options):
    """Those of every job, with MLflow's and an online test's."""

    mlflow: Tracking = Tracking()
    experiment: ExperimentSettings = ExperimentSettings()

    @classmethod
    def of(cls, settings: Mapping[str, Any] | None) -> Self:
        """From dotted keys. Lists and impressions are read as the data is, but for their own.

        Unless it is set, the log itself tells whether repeats are kept.
        """
        values = merged({"data": {"repeats": "auto"}}, nested(settings or {}))
        data = Options.parse({"data": values.get("data", {})}).data
        inherited = data.model_dump(include=set(FileSettings.model_fields) - {"shape", "query"})
        inherited["columns"] = data.columns.model_dump(include=set(ListColumns.model_fields))
        for name in "lists", "experiment":
            values[name] = merged(inherited, values.get(name, {}))
        return cls.parse(values)
