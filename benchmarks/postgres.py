"""Writing and reading made-up lists in PostgreSQL, beside a bare COPY of CSV that is in memory.

    PYTHONPATH=tests uv run --group bench python benchmarks/postgres.py [--rows 2000000]

It starts its own server. Both writers delete the table's rows and fill it in one transaction.
"""

import click
import numpy as np
import pandas as pd
import psycopg

import servers
from common import in_turns
from popbias_pipeline.core.blocks import blocks
from popbias_pipeline.io.formats.databases.table import location_of


def compared(url, lists, id_type):
    columns = f"user_id {id_type}, item_id {id_type}, rank bigint, score double precision"
    table = location_of(f"{url}#lists_{id_type}")
    csv = lists.to_csv(index=False, header=False).encode()
    with psycopg.connect(url.replace("+psycopg", "")) as db:
        db.execute(f"CREATE TABLE {table.name} ({columns})")
        db.commit()

        def copy_in():
            db.execute(f"DELETE FROM {table.name}")
            with db.cursor().copy(f"COPY {table.name} FROM STDIN (FORMAT csv)") as copy:
                copy.write(csv)
            db.commit()

        def copy_out():
            with db.cursor().copy(f"COPY {table.name} TO STDOUT (FORMAT csv)") as copy:
                b"".join(copy)
            db.commit()

        def write():
            table.replace(lists[block] for block in blocks(len(lists), 250_000))

        writing = in_turns({"COPY": copy_in, "ours": write})
        reading = in_turns({"COPY": copy_out, "ours": lambda: list(table.batches())})
    return {(id_type, "write"): writing, (id_type, "read"): reading}


@click.command(help=__doc__)
@click.option("--rows", default=2_000_000)
def main(rows):
    rng = np.random.default_rng(0)
    ids = {"user_id": np.arange(rows) // 10, "item_id": rng.integers(100_000, size=rows)}
    lists = pd.DataFrame(ids).astype("str")
    lists = lists.assign(rank=np.arange(rows) % 10 + 1, score=rng.random(rows))
    with servers.postgres() as url:
        table = pd.DataFrame(compared(url, lists, "text") | compared(url, lists, "bigint")).T
    print(table.assign(ratio=table["ours"] / table["COPY"]).round(2).to_string())


if __name__ == "__main__":
    main()
