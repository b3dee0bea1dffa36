"""Tiny random models of many architectures, and plain transformers code to check iclbench against."""

from contextlib import contextmanager

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast

TEMPLATE = "<s>{% for m in messages %}[{{ m.role }}] {{ m.content }}\n{% endfor %}[assistant] "
MERGES = [("P", "a"), ("Pa", "r"), ("i", "s"), ("Par", "is"), ("i", "n"), ("c", "o"), ("co", "r"), ("in", "cor")]
SIZES = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 4}
GROUPED = {**SIZES, "intermediate_size": 48, "num_key_value_heads": 2}
WINDOWED = {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention", "sliding_attention"]}
ARCHITECTURES = {
    "llama": GROUPED,
    "qwen2": GROUPED,
    "qwen3": {**GROUPED, "head_dim": 12},
    "mistral": {**GROUPED, "sliding_window": 8},
    "gemma2": {**GROUPED, **WINDOWED, "head_dim": 12, "attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0},
    "gemma3_text": {**GROUPED, **WINDOWED, "head_dim": 12},
    "phi3": GROUPED,
    "gpt2": SIZES,
    "gpt_neox": {**SIZES, "intermediate_size": 48},
    "olmo2": GROUPED,
    "granite": {**GROUPED, "residual_multiplier": 0.5, "logits_scaling": 2.0, "embedding_multiplier": 3.0},
    "bloom": SIZES,
    "mixtral": {**GROUPED, "num_local_experts": 4},
    "gpt_oss": {**GROUPED, **WINDOWED, "head_dim": 8, "num_local_experts": 4, "num_experts_per_tok": 2},
    "qwen3_next": {
        **GROUPED,
        "head_dim": 8,
        "layer_types": ["full_attention", "linear_attention", "full_attention"],
        "mlp_only_layers": [0, 1, 2],
        **dict.fromkeys(["linear_key_head_dim", "linear_value_head_dim"], 8),
        **dict.fromkeys(["linear_num_key_heads", "linear_num_value_heads"], 2),
    },
}
# Tested by name only, as the tests that run on every architecture assume heads of one width.
UNEVEN = {
    "gemma4_text": {
        **GROUPED,
        "layer_types": ["sliding_attention", "full_attention", "full_attention"],
        "sliding_window": 8,
        "head_dim": 8,
        "global_head_dim": 16,
        "hidden_size_per_layer_input": 4,
        "vocab_size_per_layer_input": 300,
    }
}


def tokenizer(opening="<s> $A", template=TEMPLATE):
    """Bytes, and a few merges so that some tokens span a prompt and its answer."""
    symbols = ["<s>", "</s>", *sorted(pre_tokenizers.ByteLevel.alphabet()), *("".join(pair) for pair in MERGES)]
    core = Tokenizer(models.BPE({symbol: index for index, symbol in enumerate(symbols)}, MERGES))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    core.post_processor = processors.TemplateProcessing(single=opening, special_tokens=[("<s>", 0), ("</s>", 1)])
    return PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>", eos_token="</s>", chat_template=template)


def build(folder, architecture="llama", seed=0, words=None, **changes):
    """Weights are large and norms random, so that a mistake can't hide in rounding or behind a gain of 1."""
    torch.manual_seed(seed)
    words = words or tokenizer()
    common = {"vocab_size": len(words), "initializer_range": 0.2, "max_position_embeddings": 2048}
    special = {"bos_token_id": 0, "eos_token_id": 1, "pad_token_id": None}
    sizes = (ARCHITECTURES | UNEVEN)[architecture]
    config = AutoConfig.for_model(architecture, **{**common, **special, **sizes, **changes})
    module = AutoModelForCausalLM.from_config(config)
    for parameter in module.parameters():
        if parameter.ndim == 1:
            parameter.data += 0.3 * torch.randn_like(parameter)
    module.save_pretrained(folder)
    words.save_pretrained(folder)
    return str(folder)


class Plain:
    """One sequence at a time through the stock model. Shares no code with iclbench."""

    def __init__(self, folder):
        self.module = AutoModelForCausalLM.from_pretrained(folder, dtype="float32", attn_implementation="eager")
        self.module.eval().requires_grad_(False)
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        base = self.module.base_model
        self.blocks = base.h if hasattr(base, "h") else base.layers

    def output(self, text, **options):
        return self.module(torch.tensor([self.tokenizer.encode(text)]), use_cache=False, **options)

    def score(self, context, continuation):
        tokens, start = self.tokenizer.encode(context + continuation), len(self.tokenizer.encode(context))
        logs = self.output(context + continuation).logits[0].log_softmax(-1)
        return sum(logs[at - 1, tokens[at]].item() for at in range(start, len(tokens)))

    def generate(self, text, count):
        """The text, and the mean entropy."""
        tokens, entropies = self.tokenizer.encode(text), []
        start = len(tokens)
        while len(entropies) < count and tokens[-1] != 1:
            logits = self.module(torch.tensor([tokens]), use_cache=False).logits[0, -1]
            entropies.append(torch.distributions.Categorical(logits=logits).entropy().item())
            tokens.append(int(logits.argmax()))
        return self.tokenizer.decode([t for t in tokens[start:] if t != 1]), sum(entropies) / len(entropies)

    def part(self, layer, *names):
        return next((m for name, m in self.blocks[layer].named_modules() if name in names), None)

    def projection(self, layer):
        return self.part(layer, "self_attn.o_proj", "attn.c_proj", "attention.dense", "self_attention.dense")

    def columns(self, layer, head):
        projection = self.projection(layer)
        weight = projection.weight.T if type(projection).__name__ == "Conv1D" else projection.weight
        return weight.chunk(self.module.config.num_attention_heads, 1)[head]

    @contextmanager
    def without(self, heads):
        saved = [(self.columns(*head), self.columns(*head).clone()) for head in heads]
        for columns, _ in saved:
            columns.zero_()
        yield
        for columns, values in saved:
            columns.copy_(values)

    @contextmanager
    def changing(self, component, layer, change):
        """Pass one activation, [1, token, width], through `change`."""

        def before(_, args):
            return change(args[0]), *args[1:]

        def after(_module, _args, output):
            return (change(output[0]), *output[1:]) if isinstance(output, tuple) else change(output)

        modules = {
            "residual": self.blocks[layer],
            "final": self.blocks[layer],
            "head": self.projection(layer),
            "attention": self.projection(layer),
            "mlp": self.part(layer, "mlp.dense_4h_to_h") or self.part(layer, "mlp"),
        }
        module, is_input = modules[component], component in ("residual", "head")
        with module.register_forward_pre_hook(before) if is_input else module.register_forward_hook(after):
            yield

    def activation(self, text, component, layer):
        seen = []
        with self.changing(component, layer, lambda x: seen.append(x.clone()) or x):
            self.output(text)
        return seen[0][0]
