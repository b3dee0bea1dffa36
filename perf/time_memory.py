"""Head scores keep no attention matrix, so many shots on a large model need little beyond its weights."""

from collections.abc import Iterator

from harness import LARGE, Line, loaded, operator, peak_memory

from iclbench.mech import head_scores


def lines() -> Iterator[Line]:
    study = operator(loaded(f"{LARGE},dtype=float32"), seed=1, shots=[32])
    # At this length one episode, with its 65 prompts, fills a batch.
    with peak_memory() as memory:
        head_scores(study, [next(episode for episode in study.episodes() if episode.tells_rules_apart)])
    above = (memory[0] - study.model.backend.weight_bytes) / (1 << 30)
    yield Line("GiB above the weights: head scores, 32 shots, 1.7B", f"peak {memory[0] >> 20} MiB", above, 2, True)
