"""GroupLens' MovieLens sets, downloaded once."""

import hashlib
import re
import tempfile
import zipfile
from pathlib import Path

import requests
from tqdm import tqdm

from popbias_pipeline.errors import UserError

# The ratings file, the items file and the latter's encoding.
MEMBERS = {
    "ml-1m": ("ratings.dat", "movies.dat", "latin-1"),
    "ml-100k": ("u.data", "u.item", "latin-1"),
    "ml-latest-small": ("ratings.csv", "movies.csv", "utf-8"),
}


def fetch(name: str, base_url: str, cache: Path) -> tuple[Path, Path]:
    """The paths of a set's ratings and items, which appear only when both are whole."""
    ratings, items, encoding = MEMBERS[name]
    folder = cache.expanduser().absolute() / name
    url = f"{base_url}/{name}.zip"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            try:
                with zipfile.ZipFile(
                    _checked(url, _download(url, Path(scratch, "archive")))
                ) as archive:
                    archive.extractall(scratch)
                titles = Path(scratch, name, items)
                titles.write_text(titles.read_text(encoding), "utf-8")
            except (OSError, zipfile.BadZipFile) as error:
                raise UserError(
                    f"Cannot download {url} ({type(error).__name__}). If you are offline, unpack "
                    f"it from another machine and set data.path to its {ratings}."
                ) from None
            if not folder.exists():  # another run may have been quicker
                Path(scratch, name).rename(folder)
    return folder / ratings, folder / items


def _checked(url: str, path: Path) -> Path:
    """Against the MD5 that is published beside the archive, if one is."""
    answer = requests.get(f"{url}.md5", timeout=20)
    published = re.search(r"\b[0-9a-f]{32}\b", answer.text.lower()) if answer.ok else None
    if (
        published
        and published[0] != hashlib.md5(path.read_bytes(), usedforsecurity=False).hexdigest()
    ):
        raise UserError(f"{url} does not match its published checksum. Try again.")
    return path


def _download(url: str, path: Path) -> Path:
    with requests.get(url, stream=True, timeout=20) as response, path.open("wb") as file:
        response.raise_for_status()
        size = int(response.headers.get("content-length", 0)) or None
        with tqdm(total=size, unit="B", unit_scale=True, desc=url.rpartition("/")[2]) as bar:
            for chunk in response.iter_content(2**16):
                bar.update(file.write(chunk))
    return path
