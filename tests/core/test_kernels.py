import shutil
import sys

from popbias_pipeline.core.kernels import PACKAGE
from support import finish, start


def test_a_kernel_is_compiled_again_after_an_edit_to_one_that_it_calls(tmp_path):
    package = tmp_path / PACKAGE.name
    shutil.copytree(PACKAGE, package, ignore=shutil.ignore_patterns("__pycache__", "sample"))
    head = "from popbias_pipeline.core.kernels import compiled\n"
    calls = "from popbias_pipeline.inner_kernels import inner\n"
    (package / "outer_kernels.py").write_text(
        f"{head}{calls}@compiled\ndef outer(): return inner()"
    )
    code = "from popbias_pipeline.outer_kernels import outer; print(outer())"
    for value in "1", "22":
        (package / "inner_kernels.py").write_text(f"{head}@compiled\ndef inner(): return {value}")
        assert finish(start(sys.executable, "-c", code, cwd=tmp_path)).strip() == value
