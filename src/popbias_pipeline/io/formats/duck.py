"""How DuckDB is set up wherever we use it."""

from typing import Any

# It would download an extension for any format or function that it lacks.
OFFLINE = {"autoinstall_known_extensions": "false", "autoload_known_extensions": "false"}


def offline(db: Any) -> Any:
    """The connection, which now downloads nothing and draws no progress bar."""
    for name, value in (OFFLINE | {"enable_progress_bar": "false"}).items():
        db.execute(f"SET {name} = {value}")
    return db
