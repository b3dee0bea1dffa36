"""Greedy decoding. Shared prefixes are computed once, and a finished reply makes room for a waiting one."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import GenerationConfig

from ..common_prefix import shared_length
from ..encoding import Tokens
from ..requests import Intervention
from .attention import Formula, additive, handled_by
from .engine import Engine
from .forest import Forest, TokenSequence
from .hooks import Hooks, intercept
from .masks import MaskTable
from .override import overridden
from .prefixes import PrefixCache

_STEP_TOKENS = 16  # however few its rows, a step reads all the weights, which takes as long as this many tokens
_STEPS_BETWEEN_PREFILLS = 4  # so that short replies needn't wait until every prompt is read


@dataclass(eq=False)
class Reply:
    prompt: Tokens
    max_tokens: int
    mask: Intervention | None
    is_whole: Callable[[list[int]], bool]  # whether the reply ends with these tokens
    tokens: list[int] = field(default_factory=list)
    entropies: list[float] = field(default_factory=list)
    ended: bool = False

    @property
    def done(self) -> bool:
        return self.ended or len(self.tokens) >= self.max_tokens

    @property
    def longest(self) -> int:
        return len(self.prompt) + self.max_tokens


def decode(engine: Engine, replies: Sequence[Reply], prefixes: PrefixCache | None = None) -> Iterator[list[Reply]]:
    """Fill in each reply's tokens. After each batch's worth of work, yields those that have finished, if any."""
    shared: list[Reply] = []
    by_length: dict[int, list[Reply]] = defaultdict(list)
    for reply in replies:
        # Past longrope's threshold all earlier keys change, which only the model's own loop knows how to handle.
        if engine.walks and not engine.anatomy.uses_long_rope(reply.longest):
            shared.append(reply)
        else:
            by_length[len(reply.prompt)].append(reply)
    if shared:
        decoder = _Decoder(engine, shared, prefixes)
        while decoder.waiting or decoder.running:
            yield decoder.advance()
    for length, group in by_length.items():
        longest = max(reply.longest for reply in group)
        count = min(engine.budget.cache_tokens // longest, engine.budget.forest_tokens // length)
        count = 1 if engine.one_at_a_time else max(1, count)
        for first in range(0, len(group), count):
            _decode_plainly(engine, group[first : first + count])
            yield group[first : first + count]


def _choose(replies: Sequence[Reply], logits: Tensor) -> None:
    """Give each unfinished reply its likeliest token."""
    logs = logits.float().log_softmax(-1)
    entropies = -(logs.exp() * logs.clamp_(min=-1e4)).sum(-1)
    for reply, token, entropy in zip(replies, logits.max(-1).indices.tolist(), entropies.tolist(), strict=True):
        if not reply.done:
            reply.tokens.append(token)
            reply.entropies.append(entropy)
            reply.ended = reply.is_whole(reply.tokens)


class _Masks:
    """The masks of some replies, applied in calls of the whole model."""

    def __init__(self, engine: Engine, replies: Sequence[Reply]) -> None:
        masks = list(dict.fromkeys(reply.mask for reply in replies))
        numbers = {mask: number for number, mask in enumerate(masks)}
        self.number_of = {reply: numbers[reply.mask] for reply in replies}
        self._anatomy, self._table = engine.anatomy, MaskTable(engine.anatomy.shape, masks, engine.device)

    @contextmanager
    def applied(self, mask_numbers: Tensor) -> Iterator[None]:
        """`mask_numbers` has an entry for each reply in the call."""

        def masked(site: str, layer: int, activation: Tensor) -> Tensor:
            by_token = activation.reshape(-1, activation.shape[-1])
            numbers = mask_numbers[:, None].expand(-1, len(by_token) // len(mask_numbers)).flatten()
            return self._table.apply(site, layer, by_token, numbers).view(activation.shape)

        with ExitStack() as stack:
            for site, layer in self._table.places:
                stack.enter_context(intercept(self._anatomy.site(site, layer), partial(masked, site, layer)))
            yield


class _Decoder:
    """Each running reply has a slot, in which its keys and values stay in place, so a step copies none of them."""

    def __init__(self, engine: Engine, replies: list[Reply], prefixes: PrefixCache | None) -> None:
        self.engine, self._prefixes = engine, prefixes
        self.waiting = deque(replies)
        self.running: list[Reply] = []  # in the order of their slots
        self._masks = _Masks(engine, replies)
        self._slot_length = max(reply.longest for reply in replies)
        self._slots = min(len(replies), max(1, engine.budget.cache_tokens // self._slot_length))
        self._keys: list[Tensor] = []  # for each layer: [slot, head, position, width]
        self._values: list[Tensor] = []
        self._steps_since_prefill = 0
        self._last_prompts: dict[Intervention | None, Tokens] = {}

    def advance(self) -> list[Reply]:
        """Do a batch's worth of work. Returns the replies that it finished."""
        finished: list[Reply] = []
        work = 0
        while work < self.engine.budget.batch_tokens and (self.waiting or self.running):
            if self._is_time_to_prefill():
                work += self._prefill()
            else:
                work += max(len(self.running), _STEP_TOKENS)
                self._step()
            finished += self._free_slots()
        return finished

    def _is_time_to_prefill(self) -> bool:
        if not self.running:
            return True
        # Reading prompts one at a time would waste passes, so wait for several free slots.
        wanted = min(len(self.waiting), max(1, self._slots // 8))
        has_room = 0 < wanted <= self._slots - len(self.running)
        return has_room and self._steps_since_prefill >= _STEPS_BETWEEN_PREFILLS

    def _admit(self) -> tuple[list[Reply], int]:
        """The next replies to start, and how many new tokens their prompts hold."""
        replies: list[Reply] = []
        work = 0
        free_slots = self._slots - len(self.running)
        while self.waiting and len(replies) < free_slots and work < self.engine.budget.batch_tokens:
            reply = self.waiting.popleft()
            work += len(reply.prompt) - shared_length([reply.prompt, self._last_prompts.get(reply.mask, ())])
            self._last_prompts[reply.mask] = reply.prompt
            replies.append(reply)
        return replies, work

    def _prefill(self) -> int:
        """Read some waiting replies' prompts into free slots. Returns the work in tokens."""
        engine = self.engine
        replies, work = self._admit()
        slots = slice(len(self.running), len(self.running) + len(replies))
        forest = Forest([TokenSequence(reply.prompt, reply.mask) for reply in replies], engine.anatomy.shape.layers)
        last_nodes = forest.nodes([(index, len(reply.prompt) - 1) for index, reply in enumerate(replies)])
        # Padding repeats a real node: hidden or not, an uninitialised one could hold NaN.
        is_prompt = np.arange(forest.depth) <= forest.positions[last_nodes, None]
        paths = np.where(is_prompt, forest.paths[forest.path_of], last_nodes[:, None])

        def fill_slots(layer: int, keys: Tensor, values: Tensor) -> None:
            nodes = torch.as_tensor(forest.resolve(paths, layer), device=keys.device)
            for stores, by_node in ((self._keys, keys), (self._values, values)):
                if layer == len(stores):
                    _, heads, width = by_node.shape
                    stores.append(by_node.new_zeros(self._slots, heads, self._slot_length, width))
                stores[layer][slots, :, : forest.depth] = by_node[nodes].transpose(1, 2)

        hooks = Hooks(engine.anatomy, forest, {}, engine.device)
        _choose(replies, engine.logits(engine.walk(hooks, last_nodes, self._prefixes, fill_slots)))
        self.running += replies
        self._steps_since_prefill = 0
        return work

    def _step(self) -> None:
        engine, replies = self.engine, self.running
        last_tokens = [reply.tokens[-1] for reply in replies]
        positions = [len(reply.prompt) + len(reply.tokens) - 1 for reply in replies]
        mask_numbers = [self._masks.number_of[reply] for reply in replies]
        # One copy to the device for all three.
        ids, position_ids, masks = engine.embedding.tensor([last_tokens, positions, mask_numbers])
        attention = _StepAttention(engine, self._keys, self._values, position_ids, max(positions) + 1)
        with handled_by(engine.anatomy.config, attention.attend), self._masks.applied(masks):
            output = engine.module(input_ids=ids[None], position_ids=position_ids[None], use_cache=False)
        _choose(replies, output.logits[0])
        self._steps_since_prefill += 1

    def _free_slots(self) -> list[Reply]:
        """Take out the finished replies, and move unfinished ones from the end into the gaps."""
        running = self.running
        finished = [reply for reply in running if reply.done]
        count = len(running) - len(finished)
        gaps = [slot for slot in range(count) if running[slot].done]
        movers = [slot for slot in range(count, len(running)) if not running[slot].done]
        if gaps:
            gap_index, mover_index = self.engine.embedding.tensor([gaps, movers])
            for store in (*self._keys, *self._values):
                store[gap_index.to(store.device)] = store[mover_index.to(store.device)]
            for gap, mover in zip(gaps, movers, strict=True):
                running[gap] = running[mover]
        del running[count:]
        return finished


class _StepAttention:
    """Attention for one new token in each running slot."""

    def __init__(
        self, engine: Engine, keys: list[Tensor], values: list[Tensor], positions: Tensor, length: int
    ) -> None:
        self._anatomy, self._keys, self._values = engine.anatomy, keys, values
        self._positions, self._length = positions, length
        self._slots = torch.arange(len(positions), device=positions.device)
        self._layer_of = {parts.attention: layer for layer, parts in enumerate(engine.anatomy.layers)}
        self._masks: dict[tuple[int, torch.device], Tensor] = {}

    def attend(self, module: Any, query: Tensor, key: Tensor, value: Tensor, formula: Formula) -> Tensor:
        layer, device = self._layer_of[module], query.device
        slots, positions = self._slots.to(device), self._positions.to(device)
        self._keys[layer][slots, :, positions] = key
        self._values[layer][slots, :, positions] = value
        window = self._anatomy.window(layer) or self._length
        if (window, device) not in self._masks:
            behind = positions[:, None, None, None] - torch.arange(self._length, device=device)
            self._masks[window, device] = additive((behind >= 0) & (behind < window), query.dtype)
        keys = self._keys[layer][: len(query), :, : self._length]
        values = self._values[layer][: len(query), :, : self._length]
        grouped = query.unflatten(1, (key.shape[1], -1))
        return formula.attend(grouped, keys, values, self._masks[window, device]).flatten(1, 2)


def _decode_plainly(engine: Engine, replies: list[Reply]) -> None:
    """The model's own loop, on prompts of one length, with the checkpoint's sampling settings out of the way."""

    def note(_ids: Tensor, logits: Tensor) -> Tensor:
        _choose(replies, logits)
        return logits

    def finished(ids: Tensor, *_: Any, **__: Any) -> Tensor:
        return torch.full((len(ids),), all(reply.done for reply in replies), device=ids.device)

    ids = engine.embedding.tensor([reply.prompt for reply in replies])
    masks = _Masks(engine, replies)
    mask_numbers = engine.embedding.tensor([masks.number_of[reply] for reply in replies])
    max_tokens = max(reply.max_tokens for reply in replies)
    greedy = GenerationConfig(do_sample=False, max_new_tokens=max_tokens, pad_token_id=0)
    with overridden(engine.module, "generation_config", greedy), masks.applied(mask_numbers):
        engine.module.generate(
            ids, attention_mask=torch.ones_like(ids), logits_processor=[note], stopping_criteria=[finished]
        )
