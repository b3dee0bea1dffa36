"""Sentence embeddings, for retrieving examples."""

from collections.abc import Sequence

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

BATCH = 64


class SentenceEncoder:
    def __init__(self, name: str) -> None:
        self._tokenizer = AutoTokenizer.from_pretrained(name)
        self._model = AutoModel.from_pretrained(name, dtype=torch.float32).eval()

    def fit_transform(self, texts: Sequence[str]) -> np.ndarray:
        return self.transform(texts)

    @torch.inference_mode()
    def transform(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, features], of length 1."""
        vectors = np.empty((len(texts), self._model.config.hidden_size), dtype=np.float32)
        by_length = sorted(range(len(texts)), key=lambda row: len(texts[row]))  # so that little is padded
        for start in range(0, len(texts), BATCH):
            rows = by_length[start : start + BATCH]
            batch = self._tokenizer([texts[row] for row in rows], padding=True, truncation=True, return_tensors="pt")
            states = self._model(**batch).last_hidden_state
            summed = (states * batch["attention_mask"][..., None]).sum(dim=1)
            vectors[rows] = torch.nn.functional.normalize(summed, dim=-1).numpy()
        return vectors
