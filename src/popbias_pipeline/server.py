"""A saved repair over HTTP, for a site in any language."""

import logging
import math
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, StrictInt

from popbias_pipeline.errors import UserError
from popbias_pipeline.io.formats.folders import latest
from popbias_pipeline.recommender.opening import OF_A_REPAIR, open_repair
from popbias_pipeline.recommender.repair import OMITTED
from popbias_pipeline.recommender.saving import description_in

log = logging.getLogger(__name__)

MOST_BYTES = 2**20  # of a request's body
LONGEST_LIST = 1000
SECONDS_BETWEEN_LOOKS = 0.5
SECONDS_BETWEEN_TRIES = 10
UNPROCESSABLE = 422
Id = str | StrictInt


class Question(BaseModel):
    """The arguments of `Repair.apply`."""

    model_config = ConfigDict(extra="forbid")

    items: list[Id] = Field(description="The candidates.")
    scores: list[float | None] | None = Field(None, description="One for each item.")
    history: list[Id] | list[dict[str, Any]] | None = Field(
        None, description="The user's item ids, oldest first, or their rows of the log as records."
    )
    k: int = Field(10, ge=1, le=LONGEST_LIST, description="The length of the list.")
    exclude: list[Id] | None = Field(None, description="Items that the list may not have.")
    shown: list[Id] | None = Field(None, description="Items passed over, once for each time.")
    time: FiniteFloat | str | None = Field(None, description="Unix seconds, or ISO 8601.")


class Answer(BaseModel):
    """The list, best first."""

    items: list[Id]


class Refusal(BaseModel):
    """Why a request was not served."""

    detail: str


class Health(BaseModel):
    """The last days that the repair was fitted on and knows, and when it was opened."""

    fitted_until: date | None
    known_until: date | None
    opened_at: datetime


class LiveRepair:
    """The latest repair in a folder that opens. Requests go on while a newer one is opened."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._tried = self._description()
        self._retry_at = math.inf
        self._open()

    def follow(self, stop: threading.Event) -> None:
        """Take up each repair that is published, until told to stop."""
        while not stop.wait(SECONDS_BETWEEN_LOOKS):
            self.look()

    def look(self) -> None:
        """Take up a newer repair, if there is one. One that fails may still be being copied."""
        found = self._description()
        is_new = found != self._tried
        if found is None or not (is_new or time.monotonic() > self._retry_at):
            return
        self._tried = found
        try:
            self._open()
            log.info("Took up the new repair in %s", self.folder)
        except Exception as error:  # whatever is wrong with it, the old one still serves
            self._retry_at = time.monotonic() + SECONDS_BETWEEN_TRIES
            if is_new:
                log.warning("Kept the old repair, since the new one does not open: %s", error)

    def _open(self) -> None:
        self.repair = open_repair(self.folder)
        self.opened_at = datetime.now(UTC)
        self._retry_at = math.inf

    def _description(self) -> bytes | None:
        with suppress(OSError):
            if path := description_in(self.folder, OF_A_REPAIR):
                return latest(path).read_bytes()
        return None


def app_of(folder: Path) -> FastAPI:
    """The application that serves the repair in a folder."""
    live = LiveRepair(folder)

    @asynccontextmanager
    async def following(app: FastAPI) -> AsyncIterator[None]:
        stop = threading.Event()
        threading.Thread(target=live.follow, args=[stop], daemon=True).start()
        yield
        stop.set()

    app = FastAPI(
        title="popbias",
        lifespan=following,
        max_body_size=MOST_BYTES,
        docs_url=None,  # both pages would load their scripts from another site
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers={UserError: _refused, RequestValidationError: _misshapen},
    )

    # A request takes about a millisecond, which is less than handing it to a thread would.
    @app.post("/rerank", responses={UNPROCESSABLE: {"model": Refusal}})
    async def rerank(question: Question) -> Answer:
        """One user's, page's or cart's list."""
        arguments = dict(question)
        if question.history is None:
            arguments["history"] = OMITTED
        return Answer(items=live.repair.apply(**arguments))

    @app.get("/health")
    async def health() -> Health:
        """How fresh the repair is."""
        schema = live.repair.schema
        fitted, known = map(_date_of, (schema.fitted_until, schema.known_until))
        return Health(fitted_until=fitted, known_until=known, opened_at=live.opened_at)

    return app


def _date_of(seconds: float | None) -> date | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).date()


async def _refused(request: Request, error: UserError) -> JSONResponse:
    return JSONResponse({"detail": error.message.encode(errors="replace").decode()}, UNPROCESSABLE)


async def _misshapen(request: Request, error: RequestValidationError) -> JSONResponse:
    first = error.errors()[0]
    field = first["loc"][1] if len(first["loc"]) > 1 else None
    words = "The body must be one JSON object, sent as application/json."
    if isinstance(field, str):
        words = f"`{field[:50]}` cannot be used: {first['msg'].lower()}."
    return await _refused(request, UserError(words))
