"""Items that are alike by their text, or by vectors that the user made of it."""

import re
import unicodedata
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import sparse

from popbias_pipeline.core.blocks import blocks, in_threads, progress
from popbias_pipeline.data.catalog import Catalog
from popbias_pipeline.models.sparse import band_columns, ranking_kernels, rows_of, sparse_kernels

NEIGHBOURS = 100  # of each item among the known items, and as many among the new
# A word leads only to the items in which it weighs most. That bounds the pairs of a common one.
ITEMS_PER_WORD = 2000
ITEMS_PER_BLOCK = 2048
SCORES_PER_BLOCK = 2**24
# Thai, Lao, Myanmar, Khmer, kana and Han have no spaces, so pairs of letters stand for words.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
# Accents and vowel signs lie within words, though \w leaves them out. These scripts' stops do not.
MARKS = "".join(c for c in map(chr, range(0x300, 0xE00)) if unicodedata.category(c)[0] == "M")
WORD = re.compile(f"([{UNSPACED}]+)|((?:[^\\W_{UNSPACED}]|[{MARKS}])+)")


def has_content(catalog: Catalog) -> bool:
    """Whether any item has text or a vector."""
    return any(
        catalog.table[name].notna().any() for name in ("text", "vector") if name in catalog.table
    )


def words_of(text: str) -> list[str]:
    """The words of a text in any script, in lower case."""
    words = []
    for unspaced, word in WORD.findall(unicodedata.normalize("NFKC", text).casefold()):
        words += [word] if word else list(map("".join, pairwise(unspaced))) or [unspaced]
    return words


def neighbours(catalog: Catalog) -> sparse.csr_array:
    """Items x items: the squared cosine with each item's nearest known and nearest new items."""
    size = len(catalog.ids)
    if not has_content(catalog):
        return sparse.csr_array((size, size), dtype=np.float32)
    edges = np.unique([0, catalog.n_known, size])
    columns = band_columns(edges, NEIGHBOURS + 1)  # an item finds itself too
    items = np.empty((size, columns[-1]), np.int32)
    cosines = np.empty(items.shape, np.float32)
    if "vector" in catalog.table:
        _by_vectors(catalog.column("vector"), edges, columns, items, cosines)
    else:
        _by_text(catalog.column("text"), edges, columns, items, cosines)
    is_kept = (cosines > 0) & (items != np.arange(size, dtype=np.int32)[:, None])
    starts = np.concatenate([[0], np.cumsum(is_kept.sum(axis=1))])
    starts = starts.astype(sparse.get_index_dtype(maxval=starts[-1]))
    return sparse.csr_array((cosines[is_kept] ** 2, items[is_kept], starts), (size, size))


def _by_text(
    text: pd.Series, edges: np.ndarray, columns: np.ndarray, items: np.ndarray, cosines: np.ndarray
) -> None:
    from sklearn.feature_extraction.text import TfidfVectorizer

    vectorizer = TfidfVectorizer(analyzer=words_of, sublinear_tf=True, dtype=np.float32)
    try:
        by_item = sparse.csr_array(vectorizer.fit_transform(text.fillna("")))
    except ValueError:  # no text has a word
        cosines.fill(0)
        return
    postings = [by_item[low:high].T.tocsr() for low, high in pairwise(edges)]
    for part in postings:
        sparse_kernels.strongest(rows_of(part), ITEMS_PER_WORD)
        part.eliminate_zeros()
    matrices = rows_of(by_item), rows_of(sparse.hstack(postings, "csr"))
    no_prior = np.zeros(len(items), np.float32)
    options = False, np.zeros(0, np.int32), np.float32(0), no_prior, edges, columns

    def find(block: slice) -> None:
        rows = np.arange(block.start, block.stop)
        ranking_kernels.best_items(rows, *matrices, *options, items[block], cosines[block])

    in_threads(find, len(items), ITEMS_PER_BLOCK, "block of items")


def _by_vectors(
    column: pd.Series,
    edges: np.ndarray,
    columns: np.ndarray,
    items: np.ndarray,
    cosines: np.ndarray,
) -> None:
    has_one = column.notna().to_numpy()
    given = np.stack(column[has_one].tolist()) if has_one.any() else np.zeros((0, 1))
    vectors = np.zeros((len(column), given.shape[1]), np.float32)
    # An encoder's vectors share a direction, which would make all items look alike.
    vectors[has_one] = given - given.sum(axis=0) / max(len(given), 1)
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    for block in progress(blocks(len(vectors), SCORES_PER_BLOCK // len(vectors)), "block of items"):
        ranking_kernels.best_of_rows(
            vectors[block] @ vectors.T, edges, columns, items[block], cosines[block]
        )
