"""Real database servers on 127.0.0.1, each in a folder that goes when it stops."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import sqlalchemy

from support import free_port, wait_for

IS_ROOT = hasattr(os, "geteuid") and os.geteuid() == 0
USER = "nobody" if IS_ROOT else None  # neither server runs as root


def program(name):
    """Debian keeps servers off a user's PATH."""
    folders = [
        os.environ["PATH"],
        "/usr/sbin",
        *map(str, Path("/usr/lib/postgresql").glob("*/bin")),
    ]
    return shutil.which(name, path=os.pathsep.join(folders))


@contextmanager
def _served(prepare, serve, url):
    with tempfile.TemporaryDirectory() as folder:
        if USER:
            shutil.chown(folder, USER)
        options = {"user": USER, "cwd": folder, "text": True, "stderr": subprocess.STDOUT}
        subprocess.run(prepare(folder), check=True, stdout=subprocess.PIPE, **options)
        engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)

        def is_up():
            with suppress(sqlalchemy.exc.OperationalError), engine.connect():
                return True

        with open(Path(folder, "log"), "w") as log:
            server = subprocess.Popen(serve(folder), stdout=log, **options)
        try:
            wait_for(lambda: is_up() or server.poll() is not None)
            assert server.poll() is None, Path(folder, "log").read_text()
            yield url
        finally:
            server.terminate()
            server.wait()


def postgres():
    port = free_port()
    initdb = program("initdb"), "--no-sync", "--auth=trust", "--username=shop", "--encoding=UTF8"
    serve = program("postgres"), "-h", "127.0.0.1", "-p", str(port), "-k", "", "-D"
    return _served(
        lambda folder: [*initdb, "--no-locale", f"{folder}/data"],
        lambda folder: [*serve, f"{folder}/data"],
        f"postgresql+psycopg://shop@127.0.0.1:{port}/postgres",
    )


def mariadb():
    """Its clock is five hours ahead of UTC."""
    port = free_port()
    install = (
        program("mariadb-install-db"),
        "--no-defaults",
        "--auth-root-authentication-method=normal",
    )
    serve = program("mariadbd"), "--no-defaults", "--bind-address=127.0.0.1", f"--port={port}"
    serve += ("--default-time-zone=+05:00",)
    return _served(
        lambda folder: [*install, f"--datadir={folder}/data"],
        lambda folder: [*serve, f"--datadir={folder}/data", f"--socket={folder}/socket"],
        f"mysql+pymysql://root@127.0.0.1:{port}/test",
    )
