"""A model built by hand in which one known head copies the last example's answer, and a task for it."""

import tiny
import torch
from transformers import GPT2Config, GPT2LMHeadModel

from iclbench import Demo, Episode, Task, Wording

LETTERS = "ABC"
VOTER, COPIER = (0, 5), (1, 2)  # layer, head


class Letters(Task):
    """Every example shows the episode's letter."""

    name = "letters"
    queries = tuple(f"{number:03}" for number in range(300))
    wording = Wording(instruction="", demonstration="{input}{answer}", query="{input}", continuation="{answer}")

    def episode(self, index, shots, random):
        right, wrong, decoy = random.sample(LETTERS, 3)
        rules = {letter: letter for letter in LETTERS}
        demos = tuple(Demo(random.choice("uvwxyz"), right, wrong, rules) for _ in range(shots))
        return Episode(self.queries[index], right, tuple(LETTERS), demos, wrong, decoy, right, wrong, rules)


@torch.no_grad()
def build(folder):
    """The voter averages all letters. The copier, twice as loud, reads only the fourth. Other heads write elsewhere."""
    torch.manual_seed(0)
    words = tiny.tokenizer()
    config = GPT2Config(
        vocab_size=len(words), n_embd=64, n_layer=3, n_head=8, tie_word_embeddings=False, bos_token_id=0, eos_token_id=1
    )
    model = GPT2LMHeadModel(config)
    body, ids = model.transformer, words.convert_tokens_to_ids(list(LETTERS))
    for weight in (body.wte.weight, body.wpe.weight):
        weight[:, :12] = 0
    body.wte.weight[:, 62:] = torch.tensor([10.0, -10.0])  # keeps every norm's scale steady
    body.wte.weight[ids, :4] = torch.cat([torch.eye(3), torch.ones(3, 1)], 1)  # which letter, and that it is one
    body.wpe.weight[len(words.encode("uA\nuA\nuA\nuA")) - 1, 4] = 1
    model.lm_head.weight.zero_()
    model.lm_head.weight[ids, 8:11] = 10 * torch.eye(3)
    for block in body.h:
        block.mlp.c_proj.weight.zero_()
        block.attn.c_proj.weight[:, :12] = 0
    for (layer, head), looks_for, loudness in ((VOTER, 3, 1), (COPIER, 4, 2)):
        attention, at = body.h[layer].attn, 8 * head
        for part in (0, 64, 128):
            attention.c_attn.weight[:, part + at : part + at + 8] = 0
        attention.c_attn.bias[at], attention.c_attn.weight[looks_for, 64 + at] = 100, 1
        attention.c_attn.weight[:3, 128 + at : 131 + at] = torch.eye(3)
        attention.c_proj.weight[at : at + 3, 8:11] = loudness * torch.eye(3)
    model.save_pretrained(folder)
    words.save_pretrained(folder)
    return str(folder)
