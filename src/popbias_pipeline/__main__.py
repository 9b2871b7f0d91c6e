"""`python -m popbias_pipeline`: `kedro run`, from any folder."""

import sys
from typing import Any

from popbias_pipeline.core import logs


def main(*args: Any, **options: Any) -> Any:
    """Run Kedro's `run` command on this package."""
    logs.set_up()  # before Kedro, which reads its logging settings on import
    from kedro.framework.cli.utils import find_run_command
    from kedro.framework.project import configure_project

    configure_project("popbias_pipeline")
    options.setdefault("standalone_mode", not hasattr(sys, "ps1"))  # a notebook must not exit
    return find_run_command("popbias_pipeline")(*args, **options)


if __name__ == "__main__":
    main()
