"""Exact search by cosine similarity. Only a block of similarities exists at a time."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from .features import TFIDF, Features, Vectors, features_named

BLOCK_CELLS = 4_000_000
PUNCTUATION = re.compile(r"[.,;:!?¿¡'\"‘’“”。、]")


def duplicate_key(text: str) -> str:
    """Texts that differ only in case, spacing and a sentence's punctuation are duplicates."""
    plain = unicodedata.normalize("NFKC", text).casefold()
    return " ".join(PUNCTUATION.sub(" ", plain).split())


def highest(scores: np.ndarray, count: int) -> np.ndarray:
    """The places of the highest scores, highest first. The earlier place wins a tie, and −inf is never chosen."""
    count = min(count, len(scores))
    if count == 0:
        return np.array([], dtype=int)
    threshold = np.partition(scores, -count)[-count]
    above = np.flatnonzero(scores > threshold)
    tied = np.flatnonzero(scores == threshold)[: count - len(above)]
    places = np.concatenate([above, tied])
    places = places[np.argsort(-scores[places], kind="stable")]
    return places[scores[places] > -np.inf]


def transposed(vectors: Vectors) -> Vectors:
    """[features, texts]. A sparse product is quick only if both sides are stored by rows."""
    return vectors.T.tocsr() if sparse.issparse(vectors) else vectors.T


def similarities(queries: Vectors, columns: Vectors) -> Iterator[np.ndarray]:
    """For each query, its similarity to each column of a `transposed` matrix."""
    step = max(1, BLOCK_CELLS // columns.shape[1])
    for start in range(0, queries.shape[0], step):
        block = queries[start : start + step] @ columns
        yield from block.toarray() if sparse.issparse(block) else block


class Index:
    """A pool's texts, ready to be searched. It knows no labels, so all versions of a pool share one."""

    def __init__(self, texts: Sequence[str], retriever: str = TFIDF) -> None:
        self.texts = list(texts)
        self.retriever = retriever
        self._features: Features = features_named(retriever)
        self.vectors: Vectors = self._features.fit_transform(self.texts)
        self._last_query: tuple[str | None, Vectors] = None, None

    @cached_property
    def _columns(self) -> Vectors:
        return transposed(self.vectors)

    @cached_property
    def _rows_by_key(self) -> dict[str, list[int]]:
        rows: dict[str, list[int]] = {}
        for row, text in enumerate(self.texts):
            rows.setdefault(duplicate_key(text), []).append(row)
        return rows

    def duplicates(self, text: str) -> list[int]:
        """The rows that hold this text."""
        return self._rows_by_key.get(duplicate_key(text), [])

    def scores(self, query: str) -> np.ndarray:
        """[rows]: each row's similarity to a query, and −inf for its duplicates."""
        if query != self._last_query[0]:  # an episode searches twice: for examples, and for candidates
            self._last_query = query, self._features.transform([query])
        scores = next(similarities(self._last_query[1], self._columns))
        scores[self.duplicates(query)] = -np.inf
        return scores

    def scores_of_rows(self, rows: Sequence[int]) -> Iterator[np.ndarray]:
        """The same, with each of these rows as the query."""
        for row, scores in zip(rows, similarities(self.vectors[list(rows)], self._columns), strict=True):
            scores[self.duplicates(self.texts[row])] = -np.inf
            yield scores
