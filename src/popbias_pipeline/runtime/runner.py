"""A Kedro runner over any `Executor`. Nodes meet through the catalog's files alone."""

import logging
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from typing import Any

from kedro.io import AbstractDataset, DatasetError
from kedro.pipeline import Pipeline
from kedro.pipeline.node import Node
from kedro.runner import AbstractRunner

from popbias_pipeline.errors import UserError
from popbias_pipeline.workers import as_task, cores, executor


def run_node(node: Node, datasets: dict[str, AbstractDataset[Any, Any]]) -> None:
    logging.getLogger("kedro.pipeline.node").setLevel(logging.CRITICAL)  # it would repeat the error
    try:
        outputs = node.run({name: datasets[name].load() for name in node.inputs})
        for name, value in outputs.items():
            datasets[name].save(value)
    except DatasetError as error:
        if isinstance(error.__cause__, UserError):
            raise error.__cause__ from None
        raise


class ExecutorRunner(AbstractRunner):
    """Starts each node once its inputs are saved. Hooks fire in this process, and get no data."""

    def __init__(self, workers: int | None = None, dask: str | None = None) -> None:
        super().__init__()
        self._workers, self._dask = workers, dask

    def _get_executor(self, max_workers: int) -> Executor | None:
        return None

    def _run(
        self, pipeline: Pipeline, catalog: Any, hook_manager: Any = None, run_id: str | None = None
    ) -> None:
        if not pipeline.nodes:
            return
        workers = self._workers or min(cores(), max(map(len, pipeline.grouped_nodes)))
        room = len(pipeline.nodes) if self._dask else workers  # Dask keeps its own queue
        # Within a stage, point-wise cells sort last and take longest, so they start first.
        waiting = [node for stage in pipeline.grouped_nodes for node in reversed(stage)]
        needs, hook = pipeline.node_dependencies, hook_manager.hook
        running: dict[Future[None], Node] = {}
        done: set[Node] = set()
        with executor(workers, self._dask) as pool:
            while waiting or running:
                for node in [node for node in waiting if needs[node] <= done][
                    : room - len(running)
                ]:
                    waiting.remove(node)
                    hook.before_node_run(
                        node=node, catalog=catalog, inputs={}, is_async=False, run_id=run_id
                    )
                    datasets = {name: catalog.get(name) for name in node.inputs + node.outputs}
                    running[
                        pool.submit(as_task, node.namespace or "", run_node, node, datasets)
                    ] = node
                finished, _ = wait(running, return_when=FIRST_COMPLETED)
                for future in sorted(finished, key=lambda future: future.exception() is not None):
                    node = running.pop(future)
                    event = {
                        "node": node,
                        "catalog": catalog,
                        "inputs": {},
                        "is_async": False,
                        "run_id": run_id,
                    }
                    if error := future.exception():
                        hook.on_node_error(error=error, **event)
                        raise error
                    hook.after_node_run(outputs={}, **event)
                    for name in node.outputs:
                        hook.after_dataset_saved(dataset_name=name, data=None, node=node)
                    done.add(node)
