"""Texts as vectors of length 1, so that a dot product is a cosine similarity."""

from collections.abc import Sequence
from typing import Any, Protocol

from ..errors import IclError

TFIDF = "tfidf"

Vectors = Any  # [texts, features]: a scipy CSR matrix for TF-IDF, and a numpy array for embeddings

# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words, so there each character is a token.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
# A token is a word, or any other character that is neither a space nor a sentence's punctuation, such as an emoji.
TOKEN = rf"[^\W{UNSPACED}]+|[^\s.,;:!?'\"]"


class Features(Protocol):
    """The two methods of a scikit-learn vectorizer that retrieval uses."""

    def fit_transform(self, texts: Sequence[str]) -> Vectors: ...

    def transform(self, texts: Sequence[str]) -> Vectors: ...


class Tfidf:
    def __init__(self) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer  # slow to import, and most runs don't need it

        self._vectorizer = TfidfVectorizer(token_pattern=TOKEN, sublinear_tf=True)

    def fit_transform(self, texts: Sequence[str]) -> Vectors:
        try:
            return self._vectorizer.fit_transform(texts)
        except ValueError:
            raise IclError(
                "The pool's inputs have no words to compare. Name the right column with --icl-input."
            ) from None

    def transform(self, texts: Sequence[str]) -> Vectors:
        return self._vectorizer.transform(texts)


def features_named(name: str) -> Features:
    """`tfidf`, or the name or folder of a sentence-embedding model."""
    if name == TFIDF:
        return Tfidf()
    from ..models.sentence_encoder import SentenceEncoder  # imports torch

    return SentenceEncoder(name)
