"""A pool of labelled texts, and versions of it with errors planted, or with rows removed or relabelled.

    pool = Pool.of(texts, labels)              # or Pool.of(texts, labels, "sentence-transformers/all-MiniLM-L6-v2")
    pool.vectors                               # [rows, features], of length 1
    pool.retrieve("Where is my card?", 8)      # rows, nearest first
    noisy = pool.with_noise(0.15, seed=0)      # noisy.planted holds the rows whose labels are now wrong
    noisy.without(suspects)                    # or noisy.relabelled({row: label})

A row is a place in `texts`, counted from 0, and is the same in every version. Making a version computes no features.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from random import Random
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from ..errors import IclError
from .features import TFIDF, Vectors
from .search import Index, highest, similarities, transposed

WrongLabel = Literal["confusable", "random"]


class Neighbours(NamedTuple):
    """Nearest first. Where the pool has too few rows, the places left over hold row −1 and similarity 0."""

    rows: np.ndarray  # [rows asked about, count]
    similarities: np.ndarray  # [rows asked about, count]


@dataclass(frozen=True, eq=False, repr=False)
class Pool:
    index: Index
    labels: tuple[str, ...]  # by row
    removed: frozenset[int] = frozenset()  # rows that are never retrieved
    planted: frozenset[int] = frozenset()  # rows that `with_noise` mislabelled: for an oracle, and to judge an audit
    chosen: Mapping[str, Sequence[int]] | None = None  # by query: the rows that another retriever chose, nearest first

    @classmethod
    def of(
        cls,
        texts: Sequence[str],
        labels: Sequence[str],
        retriever: str = TFIDF,
        neighbours: Mapping[str, Sequence[int]] | None = None,
    ) -> Pool:
        """`retriever` is `tfidf`, or the name or folder of a sentence-embedding model.

        `neighbours` are the rows that your own retriever chose for each query, nearest first. The features then only
        say which labels are confusable.
        """
        if len(texts) != len(labels):
            raise IclError(f"The pool has {len(texts):,} texts and {len(labels):,} labels. Give each text one label.")
        if len(set(labels)) < 2:
            raise IclError("The pool has fewer than two classes. Add rows with other labels.")
        for query, rows in (neighbours or {}).items():
            if not all(0 <= row < len(texts) for row in rows):
                raise IclError(f"The neighbours of {query[:50]!r} must be rows from 0 to {len(texts) - 1}.")
        return cls(Index(texts, retriever), tuple(labels), chosen=neighbours)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def texts(self) -> Sequence[str]:
        return self.index.texts

    @property
    def vectors(self) -> Vectors:
        """[rows, features]. They are made without the labels, so a classifier may be cross-validated on them."""
        return self.index.vectors

    @cached_property
    def classes(self) -> list[str]:
        return sorted(set(self.labels))

    def retrieve(self, query: str, count: int) -> list[int]:
        """The nearest rows, nearest first, and fewer if the pool runs out. No duplicate of the query is among them."""
        if self.chosen is None:
            return self.most_similar(query, count)
        if query not in self.chosen:
            raise IclError(f"No neighbours were given for {query[:50]!r}. Add them, or use a built-in retriever.")
        duplicates = set(self.index.duplicates(query))
        return [int(row) for row in self.chosen[query] if row not in duplicates and row not in self.removed][:count]

    def most_similar(self, query: str, count: int) -> list[int]:
        """The same by the pool's own features, whatever another retriever chose."""
        return self._nearest(self.index.scores(query), count).tolist()

    def available(self, query: str) -> int:
        """The most rows that `retrieve` can give."""
        if self.chosen is not None:
            return len(self.retrieve(query, len(self)))
        return len(self) - len(self.removed.union(self.index.duplicates(query)))

    @cached_property
    def checksum(self) -> str:
        """Of everything in the pool that decides what a prompt shows."""
        chosen = sorted((query, [int(row) for row in rows]) for query, rows in (self.chosen or {}).items())
        content = json.dumps([self.texts, self.labels, sorted(self.removed), chosen])
        return hashlib.sha256(content.encode()).hexdigest()[:8]

    def neighbours(self, count: int, rows: Sequence[int] | None = None) -> Neighbours:
        """The nearest other rows of each of `rows`, by default of all. A row's duplicates are not its neighbours.

        Memory is bounded, but the time is that of rows × the pool's size: on a large pool, ask about some rows only.
        """
        rows = range(len(self)) if rows is None else rows
        neighbours = Neighbours(np.full((len(rows), count), -1), np.zeros((len(rows), count)))
        for place, scores in enumerate(self.index.scores_of_rows(rows)):
            nearest = self._nearest(scores, count)
            neighbours.rows[place, : len(nearest)] = nearest
            neighbours.similarities[place, : len(nearest)] = scores[nearest]
        return neighbours

    @cached_property
    def confusable(self) -> dict[str, str]:
        """For each class, the other class whose mean vector is most like its own."""
        from sklearn.preprocessing import normalize  # slow to import, and most runs don't need it

        numbers = {label: number for number, label in enumerate(self.classes)}
        class_of_row = [numbers[label] for label in self.labels]
        membership = sparse.csr_matrix((np.ones(len(self)), (class_of_row, range(len(self)))))  # [classes, rows]
        means = normalize(membership @ self.vectors)
        confusable = {}
        for number, scores in enumerate(similarities(means, transposed(means))):
            scores[number] = -np.inf
            confusable[self.classes[number]] = self.classes[int(scores.argmax())]
        return confusable

    def wrong_label(self, row: int, kind: WrongLabel = "confusable", seed: int = 0) -> str:
        """The label that a row gets when it is made wrong."""
        if kind == "confusable":
            return self.confusable[self.labels[row]]
        random = Random(repr((seed, self.texts[row])))
        return next(label for label in random.sample(self.classes, 2) if label != self.labels[row])

    def noisy_rows(self, share: float, seed: int = 0) -> frozenset[int]:
        """That share of the rows, at random. With one seed, the rows of a smaller share are among a larger one's."""
        order = np.random.RandomState([seed % 2**32, len(self)]).permutation(len(self))
        return frozenset(order[: round(share * len(self))].tolist())

    def with_noise(self, share: float, seed: int = 0, kind: WrongLabel = "confusable") -> Pool:
        """With that share of the labels wrong."""
        rows = self.noisy_rows(share, seed)
        noisy = self.relabelled({row: self.wrong_label(row, kind, seed) for row in rows})
        return replace(noisy, planted=self.planted | rows)

    def without(self, rows: Iterable[int]) -> Pool:
        """The next nearest rows are retrieved in place of these."""
        return replace(self, removed=self.removed | {int(row) for row in rows})

    def relabelled(self, changes: Mapping[int, str]) -> Pool:
        return replace(self, labels=tuple(changes.get(row, label) for row, label in enumerate(self.labels)))

    @cached_property
    def _removed_rows(self) -> np.ndarray:
        return np.array(sorted(self.removed), dtype=int)

    def _nearest(self, scores: np.ndarray, count: int) -> np.ndarray:
        scores[self._removed_rows] = -np.inf
        return highest(scores, count)
