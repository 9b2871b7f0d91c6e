import subprocess
import sys

import pytest

from support import FIXTURES


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("main(['--help'], standalone_mode=False)", ["pandas", "kedro"]),
        ("main(['inspect', sys.argv[1]], standalone_mode=False)", ["tensorflow", "mlflow"]),
        ("import popbias_pipeline.api", ["tensorflow", "mlflow", "kedro"]),
        (
            "from popbias_pipeline.pipeline_registry import register_pipelines as r; r()",
            ["tensorflow"],
        ),
    ],
)
def test_slow_libraries_load_only_when_needed(code, unwanted):
    program = f"import sys; from popbias_pipeline.commands import main; {code}; print(*sys.modules)"
    clean = FIXTURES / "forms" / "same" / "clean.csv"
    loaded = subprocess.check_output([sys.executable, "-c", program, clean], text=True)
    assert not set(unwanted) & set(loaded.splitlines()[-1].split())
