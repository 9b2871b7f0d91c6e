import functools
import hashlib
import http.server
import threading
import zipfile
from contextlib import contextmanager

import pandas as pd
import pytest

from popbias_pipeline.errors import UserError
from popbias_pipeline.io.formats.settings import DataSettings
from popbias_pipeline.io.inputs.items import read_items
from popbias_pipeline.io.inputs.log import ingest, located

# Made-up rows in GroupLens' layouts.
SETS = {
    "ml-1m": {
        "ratings.dat": "1::5::4::9000\n2::5::3::9001\n",
        "movies.dat": "5::Été::X\n6::B::Y\n",
    },
    "ml-100k": {"u.data": "1\t5\t4\t9000\n2\t5\t3\t9001\n", "u.item": "5|Été|0\n6|B|1\n"},
    "ml-latest-small": {
        "ratings.csv": "userId,movieId,rating,timestamp\n1,5,4,9000\n2,5,3,9001\n",
        "movies.csv": "movieId,title,genres\n5,Été,X\n6,B,Y\n",
    },
}


@contextmanager
def serving(folder):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("name", SETS)
def test_a_set_is_downloaded_once(name, tmp_path):
    with zipfile.ZipFile(tmp_path / f"{name}.zip", "w") as archive:
        for member, text in SETS[name].items():
            encoding = "utf-8" if name == "ml-latest-small" else "latin-1"
            archive.writestr(f"{name}/{member}", text.encode(encoding))
    with serving(tmp_path) as url:
        settings = DataSettings(name=name, base_url=url, cache=tmp_path / "cache")
        assert ingest(settings).rows.to_numpy().tolist() == [["1", "5", 9000], ["2", "5", 9001]]

    assert read_items(located(settings), pd.Series(["5"]))[0]["title"].tolist() == ["Été", "B"]
    with pytest.raises(UserError, match="offline"):
        ingest(settings.model_copy(update={"cache": tmp_path / "empty"}))
    assert not list((tmp_path / "empty").iterdir())


def test_a_download_is_checked_against_its_published_checksum(tmp_path):
    with zipfile.ZipFile(tmp_path / "ml-1m.zip", "w") as archive:
        for member, text in SETS["ml-1m"].items():
            archive.writestr(f"ml-1m/{member}", text)
    right = hashlib.md5((tmp_path / "ml-1m.zip").read_bytes()).hexdigest()
    with serving(tmp_path) as url:
        settings = DataSettings(name="ml-1m", base_url=url, cache=tmp_path / "cache")
        (tmp_path / "ml-1m.zip.md5").write_text(f"MD5 (ml-1m.zip) = {'0' * 32}")
        with pytest.raises(UserError, match="checksum"):
            ingest(settings)
        (tmp_path / "ml-1m.zip.md5").write_text(f"{right}  ml-1m.zip")
        assert len(ingest(settings).rows) == 2
