from pathlib import Path

from popbias_pipeline.core import kernels


def test_every_cache_is_named_for_the_sources(tmp_path):
    (tmp_path / "file").touch()
    unwritable = tmp_path / "file" / "cache"
    assert kernels.cache_folder([unwritable]) is None
    assert kernels.cache_folder([unwritable, tmp_path]) == tmp_path / f"kernels-{kernels.DIGEST}"
    assert Path(kernels.offer.stats.cache_path).is_relative_to(kernels.CACHE)
