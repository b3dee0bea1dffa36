"""The residual stream where masks begin, kept from one list of requests to the next.

Masks are often tried one after another on the same prompts, as when random masks are drawn until one does as well as a
chosen one. The layers below them then run only for the first.
"""

from hashlib import blake2b

import numpy as np
import torch
from torch import Tensor

from .forest import Forest

_Key = tuple[int, bytes]  # a layer, and a digest of a token and of all those before it


class LowerLayers:
    """Holds what the current and the last list of masked requests used."""

    def __init__(self) -> None:
        self._current: dict[_Key, Tensor] = {}
        self._last: dict[_Key, Tensor] = {}

    def next_list(self) -> None:
        self._last, self._current = self._current, {}

    def clear(self) -> None:
        self._last, self._current = {}, {}

    def get(self, key: _Key) -> Tensor | None:
        return self._current.get(key, self._last.get(key))

    def keep(self, keys: list[_Key], rows: Tensor, most_bytes: int) -> None:
        if len(self._current) * rows[0].nbytes + rows.nbytes <= most_bytes:
            self._current.update(zip(keys, rows, strict=True))


class MaskInputs:
    """Gives one forest's masked nodes their first input. If all are kept, the plain nodes aren't computed at all."""

    def __init__(self, kept: LowerLayers, forest: Forest, long_rope: bool, most_bytes: int) -> None:
        self._kept, self._forest, self._most_bytes = kept, forest, most_bytes
        self._digests = _digests(forest, long_rope)
        masked = np.flatnonzero(forest.start > 0)
        places = set(zip(forest.start[masked].tolist(), forest.base[masked].tolist(), strict=True))
        rows = {(layer, base): kept.get((layer, self._digests[base])) for layer, base in places}
        self._rows = {place: row for place, row in rows.items() if row is not None}
        self._has_all = len(self._rows) == len(places)
        if self._has_all:
            forest.stop[forest.mask_numbers == 0] = 0

    def exchange(self, layer: int, starting: np.ndarray, hidden: Tensor) -> None:
        """Put the kept values into the rows of the starting nodes' bases, or else keep what was computed there."""
        forest = self._forest
        bases = np.unique(forest.base[starting[forest.stop[starting] > layer]]).tolist()
        if not bases:
            return
        if self._has_all:
            hidden[bases] = torch.stack([self._rows[layer, base] for base in bases])
        self._kept.keep([(layer, self._digests[base]) for base in bases], hidden[bases], self._most_bytes)


def _digests(forest: Forest, long_rope: bool) -> dict[int, bytes]:
    """By plain node."""
    digests: dict[int, bytes] = {}
    for path in forest.trees[None].values():
        nodes = path.nodes.tolist()
        digest = digests[nodes[path.shared - 1]] if path.shared else bytes([long_rope])
        for node, token in zip(nodes[path.shared :], path.tokens[path.shared :], strict=True):
            digest = digests[node] = blake2b(digest + token.to_bytes(4, "big"), digest_size=16).digest()
    return digests
