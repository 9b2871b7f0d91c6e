"""`popbias serve`: a saved repair over HTTP."""

from contextlib import suppress
from pathlib import Path

import click

from popbias_pipeline.commands import shared


@click.command()
@click.argument("folder", type=shared.FOLDER)
@click.option("--host", default="127.0.0.1", help="The address to listen on. There is no login.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000)
def serve(folder: Path, host: str, port: int) -> None:
    """Answer POST /rerank with the repair in FOLDER, and take up each one published there."""
    import uvicorn

    from popbias_pipeline.server import app_of

    app = app_of(folder.expanduser())
    with suppress(KeyboardInterrupt):  # it has answered the open requests by then
        uvicorn.run(app, host=host, port=port, access_log=False, ws="none")
