"""How much the engine takes on at once, from the model's shapes and the device's free memory.

No clock is read, so a run repeats exactly.
"""

from dataclasses import dataclass, replace

from .anatomy import Anatomy

MIB, GIB = 1 << 20, 1 << 30


@dataclass(frozen=True)
class _Limits:
    """What one kind of device gains nothing from exceeding."""

    operations: float  # the arithmetic of a few seconds
    activation_bytes: int
    cache_bytes: int
    block_tokens: int


_LIMITS = {
    # Two cores do about 200 billion operations a second, and 640 tokens' activations stay in their cache.
    "cpu": _Limits(operations=1e12, activation_bytes=64 * MIB, cache_bytes=GIB, block_tokens=640),
    "mps": _Limits(operations=1e13, activation_bytes=GIB, cache_bytes=8 * GIB, block_tokens=16_384),
    "cuda": _Limits(operations=2e14, activation_bytes=GIB, cache_bytes=32 * GIB, block_tokens=16_384),
}
_FEWEST_BATCH_TOKENS = 384  # with fewer, much of the time goes to reading the weights
_MEMORY_STEP = 256 * MIB  # free memory is rounded down to this, so that small changes in it change no batch


@dataclass(frozen=True)
class Budget:
    activation_bytes: int  # for one pass through the model
    cache_bytes: int  # for every layer's keys and values: once for decoding, and once for kept prefixes
    batch_tokens: int  # computed between one handing out of results and the next
    forest_tokens: int  # in one pass: its residual stream, and one layer's keys and values
    cache_tokens: int  # that fit in `cache_bytes`
    block_tokens: int  # in one call of a block
    plain_tokens: int = 2048  # in one padded batch, where prefixes can't be shared
    gradient_tokens: int = 640  # in one backward pass, which needs every layer's activations

    @classmethod
    def for_device(
        cls, anatomy: Anatomy, device: str, free_bytes: int, value_bytes: int, megabytes: int | None = None
    ) -> Budget:
        """`free_bytes` is what the weights leave. `megabytes` is the user's own limit."""
        limits = _LIMITS.get(device, _LIMITS["cuda"])
        free_bytes = max(_MEMORY_STEP, free_bytes - free_bytes % _MEMORY_STEP)
        # A block's intermediate results take several times what its inputs do.
        activation_bytes = min(limits.activation_bytes, free_bytes // 16)
        cache_bytes = min(limits.cache_bytes, free_bytes // 3)
        if megabytes:
            activation_bytes = cache_bytes = megabytes * MIB
        forest_tokens = max(64, activation_bytes // (3 * anatomy.config.hidden_size * 4))
        tokens_in_time = int(limits.operations / (2 * anatomy.parameters_per_token))
        return cls(
            activation_bytes=activation_bytes,
            cache_bytes=cache_bytes,
            batch_tokens=min(forest_tokens, max(_FEWEST_BATCH_TOKENS, tokens_in_time)),
            forest_tokens=forest_tokens,
            cache_tokens=cache_bytes // (anatomy.cached_values_per_token * value_bytes),
            block_tokens=min(limits.block_tokens, forest_tokens),
        )

    @property
    def peak_bytes(self) -> int:
        return 8 * self.activation_bytes + 2 * self.cache_bytes + 2 * self.lower_layer_bytes

    @property
    def lower_layer_bytes(self) -> int:
        """For the residual stream where masks begin, in each of the last two lists of requests."""
        return self.cache_bytes // 4

    @property
    def attention_pairs(self) -> int:
        """Tokens × their ancestors, in one call of a block."""
        return min(self.activation_bytes, 64 * MIB) // 16

    @property
    def kept_attention_pairs(self) -> int:
        """Up to this many tokens × ancestors, who attends to whom is worked out once for all layers."""
        return min(self.activation_bytes, 64 * MIB)

    def logit_rows(self, columns: int) -> int:
        """How many tokens are unembedded at once. A softmax makes several float32 copies of their logits."""
        return max(64, self.activation_bytes // (16 * columns))

    def halved(self) -> Budget:
        return replace(self, **{name: max(1, value // 2) for name, value in vars(self).items()})
