"""Remove old runs, and nothing that a remaining run uses."""

import shutil
from pathlib import Path
from typing import NamedTuple

from popbias_pipeline.errors import UserError
from popbias_pipeline.io.formats.storage import PARTIAL
from popbias_pipeline.store.manifest import RUNS, Manifest, folder_lock


class Pruned(NamedTuple):
    """The ids of the runs that go, and the size of their files."""

    runs: list[str]
    bytes: int


def prune(folder: Path, keep: int, dry_run: bool) -> Pruned:
    """Keep the latest `keep` finished runs, every later run, and any that is running."""
    if not (folder / RUNS).is_dir():
        raise UserError(f"{folder.absolute()} has no runs. Check --out.")
    with folder_lock(folder):
        runs = Manifest.all(folder)
        alive = {run.run_id for run in runs if run.is_alive(folder)}
        finished = [run.run_id for run in runs if run.has_results]
        oldest_kept = finished[-keep:][0] if finished else ""
        old = {run.run_id for run in runs if run.run_id < oldest_kept} - alive
        used = {
            (folder / artifact.path).parent
            for run in runs
            if run.run_id not in old
            for artifact in run.artifacts.values()
        }
        # A run's versions include those that it saved but did not live to record, and those that
        # it took over from a run that has since been pruned.
        versions = old | {a.version for r in runs if r.run_id in old for a in r.artifacts.values()}
        versions -= {run.run_id for run in runs} - old
        doomed = [folder / RUNS / run for run in sorted(old)]  # first, so none outlives its files
        leftovers = []
        for path in (folder / "data").rglob("*"):
            if path.name in versions and path.parent.suffix and path not in used:
                doomed.append(path)
            elif path.name.endswith(PARTIAL) and path.parent.suffix and not alive:
                leftovers.append(path)
        files = leftovers + [file for path in doomed for file in path.iterdir()]
        size = sum(file.stat().st_size for file in files)
        if not dry_run:
            for path in doomed:
                shutil.rmtree(path)
            for path in leftovers:
                path.unlink()
    return Pruned(sorted(old), size)
