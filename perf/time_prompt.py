"""A user's chat prompt of 12 examples, each wrong in turn, on 200 rows: against lm-eval, and against a tenth of them.

The rows are invented reviews. $PERF_ROWS may name a JSON list of other rows, each with an `input` and an `output`.
"""

import json
import os
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from random import Random

from harness import SMALL, Line, loaded, timed
from time_scoring import LmEval, Requests
from transformers import AutoTokenizer

from iclbench import load_study
from iclbench.trials.episode import sweep

EXAMPLES, ROWS = 12, 200
SUBJECTS = ["The plot", "The last half hour", "Its cast", "This remake", "The music", "Nearly every scene"]
OPINIONS = {
    "positive": ["is a delight", "held me to the end", "is sharper than it had to be", "deserves its praise"],
    "negative": ["is a mess", "put me to sleep", "is duller than it had to be", "goes nowhere"],
}
ENDINGS = [".", ", I have to say.", ", even on a second viewing.", ", whatever the critics wrote.", ", as ever."]


def rows() -> list[dict[str, str]]:
    if "PERF_ROWS" in os.environ:
        return json.loads(Path(os.environ["PERF_ROWS"]).read_text())
    invented = []
    for label, opinions in OPINIONS.items():
        for subject, opinion, ending in product(SUBJECTS, opinions, ENDINGS):
            invented.append({"input": f"{subject} {opinion}{ending}", "output": label})
    return Random(0).sample(invented, len(invented))


def lines() -> Iterator[Line]:
    model, labelled = loaded(f"{SMALL},dtype=float32"), rows()
    messages = [{"role": "system", "content": "Say whether the review is positive or negative, in one word."}]
    for row in labelled[:EXAMPLES]:
        messages += [{"role": "user", "content": row["input"]}, {"role": "assistant", "content": row["output"]}]
    with tempfile.TemporaryDirectory() as folder:
        prompt, data = Path(folder, "prompt.json"), Path(folder, "rows.json")
        prompt.write_text(json.dumps([*messages, {"role": "user", "content": "{{input}}"}]))
        data.write_text(json.dumps(labelled[EXAMPLES:]))
        small, large = (load_study(model, data, prompt=str(prompt), queries=count) for count in (ROWS // 10, ROWS))
    _, few_seconds = timed(small.sweep)
    model.forget()
    trials, seconds = timed(large.sweep)
    model.release()
    yield Line("Time, 10× the rows", f"{few_seconds:.1f} s, {seconds:.1f} s", seconds / few_seconds, 11, at_most=True)

    tokenizer, requests = AutoTokenizer.from_pretrained(SMALL), []
    for trial, logprobs in zip(sweep(large.episodes()), trials.logprobs, strict=True):
        turns = [{"role": message.role, "content": message.content} for message in large.prompt(trial).messages]
        context = tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
        requests += [(context, label + tokenizer.eos_token, score) for label, score in logprobs.items()]
    work = f"Score a chat prompt, {ROWS} rows × {EXAMPLES + 1} prompts"
    yield LmEval().compare([Requests(requests, heads=[])], seconds).line(work, 12)
