"""What the benchmarks share: the split, a stopwatch, and a whole run under watch."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil

from popbias_pipeline.data.cut import SplitSettings
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.fold import Fold
from popbias_pipeline.data.split import hold_out
from popbias_pipeline.io.formats.settings import DataSettings
from popbias_pipeline.io.inputs.log import ingest
from popbias_pipeline.store.manifest import Manifest

ROUNDS = 3


def fold_of(path, score_on="test", **reading):
    data = ingest(DataSettings(path=path, **reading))
    parts = hold_out(data.rows, SplitSettings(score_on=score_on), data.given_test)
    return Fold(Dataset.of(parts.train, cut=parts.cut), parts.test)


def timed(function, *args, **options):
    start = time.perf_counter()
    result = function(*args, **options)
    return time.perf_counter() - start, result


def in_turns(jobs):
    times = [{name: timed(job)[0] for name, job in jobs.items()} for _ in range(ROUNDS)]
    return pd.DataFrame(times).median()


def watched(*arguments):
    """A command's seconds, and by time its largest process's GB and all of its processes'."""
    start, samples = time.time(), []
    command = [Path(sys.executable).with_name("popbias"), *arguments]
    run = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while run.poll() is None:
        with suppress(psutil.NoSuchProcess):
            sizes = [process.memory_info().rss / 1e9 for process in (run, *run.children())]
            samples.append((time.time(), max(sizes), sum(sizes)))
        time.sleep(0.1)
    if run.returncode:
        raise subprocess.CalledProcessError(run.returncode, command)
    memory = pd.DataFrame(samples, columns=["time", "process_gb", "total_gb"]).set_index("time")
    return time.time() - start, memory


def watched_run(path, *options):
    """Seconds from process start to exit, and each stage's core-seconds and memory.

    `process_gb` is the largest process, and `total_gb` all of them, while the stage ran.
    """
    with tempfile.TemporaryDirectory() as out:
        seconds, memory = watched("run", path, "--out", out, *options)
        manifest = Manifest.read(Path(out))
        disk = sum(file.stat().st_size for file in Path(out).rglob("*") if file.is_file())
    stages = pd.DataFrame(
        {"stage": name.rpartition(".")[2], "seconds": stage.seconds}
        | memory.loc[stage.start - 0.1 : stage.start + stage.seconds].max().to_dict()
        for name, stage in manifest.stages.items()
    )
    table = stages.groupby("stage", sort=False).agg(
        {"seconds": "sum", "process_gb": "max", "total_gb": "max"}
    )
    table.loc["whole run, wall clock"] = seconds, *memory.max()
    print(table.round(2).to_string(), f"\n{disk / 1e9:.2f} GB on disk", flush=True)
    return seconds
