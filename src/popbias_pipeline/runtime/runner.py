"""A Kedro runner over any `Executor`. Our nodes meet through the catalog's files alone."""

import logging
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

from kedro.io import AbstractDataset, MemoryDataset
from kedro.pipeline import Pipeline
from kedro.pipeline.node import Node
from kedro.runner import SequentialRunner, Task

from popbias_pipeline.core.blocks import cores
from popbias_pipeline.core.workers import as_task, executor, free_unused_memory
from popbias_pipeline.pipelines import TAG
from popbias_pipeline.runtime.datasets import LogDataset, is_artifact, plain_errors
from popbias_pipeline.runtime.hooks import RunHooks

log = logging.getLogger(__name__)

HOOKS_ON_DATA = (
    *("before_node_run", "after_node_run", "on_node_error"),
    *("before_dataset_loaded", "after_dataset_loaded"),
    *("before_dataset_saved", "after_dataset_saved"),
)


class ExecutorRunner(SequentialRunner):
    """Starts each node once its inputs are saved.

    A node runs in this process, as Kedro would run it, where a worker cannot serve: it is the
    user's own, its output is in a dataset of the user's, or a hook waits for its data.
    """

    def __init__(self, workers: int | None = None, dask: str | None = None) -> None:
        super().__init__()
        self.workers = workers
        self.dask = dask

    def run(
        self,
        pipeline: Pipeline,
        catalog: Any,
        hook_manager: Any = None,
        run_id: str | None = None,
        only_missing_outputs: bool = False,
    ) -> dict[str, Any]:
        """Run the nodes, less those that a resumed run has already finished."""
        with plain_errors():
            for name in pipeline.datasets():
                catalog.get(name, fallback_to_runtime_pattern=True)
        # Kedro would also skip a node whose stock dataset exists, whichever run wrote that.
        nodes = [n for n in pipeline.nodes if not (only_missing_outputs and _is_done(n, catalog))]
        if nodes:
            self._run_nodes(Pipeline(nodes), catalog, hook_manager, run_id)
        return {name: catalog[name] for name in pipeline.outputs()}

    def _run_nodes(
        self, pipeline: Pipeline, catalog: Any, hook_manager: Any, run_id: str | None
    ) -> None:
        workers = min(self.workers or cores(), max(map(len, pipeline.grouped_nodes)))
        apart = (workers > 1 or self.dask) and not _has_listeners(hook_manager)
        sent = {node for node in pipeline.nodes if apart and _can_leave(node, catalog)}
        room = len(pipeline.nodes) if self.dask else workers  # Dask keeps its own queue
        # Within a stage, point-wise cells sort last and take longest, so they start first.
        waiting = [node for stage in pipeline.grouped_nodes for node in reversed(stage)]
        needs = pipeline.node_dependencies
        hook = hook_manager.hook
        event = {"catalog": catalog, "inputs": {}, "is_async": False, "run_id": run_id}
        running: dict[Future[None], Node] = {}
        done: set[Node] = set()
        with executor(workers, self.dask) if sent else executor(1) as pool:
            while waiting or running:
                ready = [node for node in waiting if needs[node] <= done]
                for node in [node for node in ready if node in sent][: room - len(running)]:
                    waiting.remove(node)
                    hook.before_node_run(node=node, **event)
                    task = run_apart, node, _portable(node, catalog)
                    running[pool.submit(as_task, node.namespace or "", *task)] = node
                if here := next((node for node in ready if node not in sent), None):
                    waiting.remove(here)
                    _run_here(Task(here, catalog, False, hook_manager, run_id))
                    done.add(here)
                    _release(here, {*waiting, *running.values()}, pipeline, catalog)
                finished, _ = wait(running, 0 if here else None, FIRST_COMPLETED)
                for future in sorted(finished, key=lambda future: future.exception() is not None):
                    node = running.pop(future)
                    if error := future.exception():
                        hook.on_node_error(error=error, node=node, **event)
                        raise error
                    for name in node.outputs:
                        hook.after_dataset_saved(dataset_name=name, data=None, node=node)
                    done.add(node)


def _is_done(node: Node, catalog: Any) -> bool:
    outputs = [catalog[name] for name in node.outputs]
    return bool(outputs) and all(is_artifact(output) and output.exists() for output in outputs)


def _has_listeners(hook_manager: Any) -> bool:
    callers = (getattr(hook_manager.hook, name) for name in HOOKS_ON_DATA)
    plugins = {type(found.plugin) for caller in callers for found in caller.get_hookimpls()}
    if names := sorted(plugin.__name__ for plugin in plugins - {RunHooks}):
        log.info("Nodes run in this process, so that %s can see their data", " and ".join(names))
    return bool(names)


def _can_leave(node: Node, catalog: Any) -> bool:
    validated = {*node.inputs, *node.outputs} & set(catalog.validator_specs)
    stored = all(is_artifact(catalog[name]) for name in node.outputs)
    return TAG in node.tags and stored and not validated


def _portable(node: Node, catalog: Any) -> dict[str, AbstractDataset[Any, Any]]:
    """Our datasets travel as they are. Others may hold a connection, so their data travels."""
    with plain_errors():
        return {
            name: dataset
            if is_artifact(dataset := catalog[name]) or isinstance(dataset, LogDataset)
            else MemoryDataset(dataset.load(), copy_mode="assign")
            for name in node.inputs + node.outputs
        }


def run_apart(node: Node, datasets: dict[str, AbstractDataset[Any, Any]]) -> None:
    """Load a node's inputs, run it and save its outputs, all on a worker."""
    with plain_errors():
        outputs = node.run({name: datasets[name].load() for name in node.inputs})
        for name in node.outputs:
            datasets[name].save(outputs.pop(name))  # so that none is left to hold memory
    free_unused_memory()


def _run_here(task: Task) -> None:
    execute = plain_errors()(task.execute)
    if TAG in task.node.tags:
        as_task(task.node.namespace or "", execute)
    else:
        execute()
    free_unused_memory()


def _release(node: Node, unfinished: set[Node], pipeline: Pipeline, catalog: Any) -> None:
    """Free what the node was the last to read."""
    wanted = pipeline.inputs().union(*(other.inputs for other in unfinished))
    for name in set(node.inputs) - wanted:
        catalog.release(name)
