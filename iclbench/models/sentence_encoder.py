"""Embeds texts with a model in the format of sentence-transformers, which need not be installed."""

import json
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer
from transformers.utils import cached_file

from ..errors import IclError
from .checkpoint import Checkpoint
from .quiet import quiet_bars

BATCH = 64
SECONDS_BETWEEN_REPORTS = 5
MODULES = (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"])
POOLING_FLAGS = {"pooling_mode_mean_tokens": "mean", "pooling_mode_cls_token": "cls"}  # in older checkpoints
ADVICE = "Name a model like sentence-transformers/all-MiniLM-L6-v2, or bring your own neighbours with --icl-neighbours."


class SentenceEncoder:
    """It runs on the CPU in float32, so that the neighbours don't depend on the device."""

    def __init__(self, name: str) -> None:
        self._checkpoint = checkpoint = Checkpoint(name)
        self._pooling = self._pooling_mode()
        options = self._json("sentence_bert_config.json") or {}
        with checkpoint.explained(), quiet_bars():
            self._tokenizer = AutoTokenizer.from_pretrained(
                checkpoint.name, padding_side="right", **checkpoint.arguments
            )
            self._model = AutoModel.from_pretrained(checkpoint.name, dtype=torch.float32, **checkpoint.arguments)
        self._lowers_case = bool(options.get("do_lower_case"))
        self._most_tokens = options.get("max_seq_length") or min(
            self._tokenizer.model_max_length, self._model.config.max_position_embeddings
        )

    def fit_transform(self, texts: Sequence[str]) -> np.ndarray:
        return self.transform(texts)

    def transform(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, features], of length 1."""
        vectors = np.empty((len(texts), self._model.config.hidden_size), dtype=np.float32)
        by_length = sorted(range(len(texts)), key=lambda row: len(texts[row]))  # so that little is padded
        reported = time.monotonic()
        for start in range(0, len(texts), BATCH):
            if time.monotonic() - reported > SECONDS_BETWEEN_REPORTS:
                print(f"Embedded {start:,} of {len(texts):,} rows.", file=sys.stderr)
                reported = time.monotonic()
            rows = by_length[start : start + BATCH]
            vectors[rows] = self._embedded([texts[row] for row in rows])
        return vectors

    @torch.inference_mode()
    def _embedded(self, texts: list[str]) -> np.ndarray:
        if self._lowers_case:
            texts = [text.lower() for text in texts]
        batch = self._tokenizer(texts, padding=True, truncation=True, max_length=self._most_tokens, return_tensors="pt")
        states = self._model(**batch).last_hidden_state
        summed = (states * batch["attention_mask"][..., None]).sum(dim=1)  # which has the mean's direction
        pooled = summed if self._pooling == "mean" else states[:, 0]
        return torch.nn.functional.normalize(pooled, dim=-1).numpy()

    def _pooling_mode(self) -> str:
        """How the tokens' states become one vector. A model that doesn't say so would give meaningless neighbours."""
        name, modules = self._checkpoint.name, self._json("modules.json")
        if not modules:
            raise IclError(f"{name} is no sentence-embedding model, as it has no modules.json. {ADVICE}")
        kinds = [module["type"].rpartition(".")[2] for module in modules]
        if kinds not in MODULES:
            raise IclError(f"{name} has the modules {', '.join(kinds)}, which iclbench can't run. {ADVICE}")
        config = self._json(f"{modules[1]['path']}/config.json") or {}
        modes = []
        for key, value in config.items():
            if key == "pooling_mode":
                modes.append(value)
            elif key.startswith("pooling_mode_") and value:
                modes.append(POOLING_FLAGS.get(key, key))
        if modes not in (["mean"], ["cls"]):
            raise IclError(f"{name} pools its tokens neither by their mean nor by the first one. {ADVICE}")
        return str(modes[0])

    def _json(self, file: str) -> Any:
        """None if the checkpoint has no such file."""
        checkpoint = self._checkpoint
        revision = checkpoint.arguments["revision"]
        with checkpoint.explained():
            path = cached_file(checkpoint.name, file, revision=revision, _raise_exceptions_for_missing_entries=False)
            return json.loads(Path(path).read_text(encoding="utf-8")) if path else None
