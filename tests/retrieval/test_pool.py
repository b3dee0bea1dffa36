import json
import tracemalloc
from collections import Counter
from pathlib import Path
from random import Random

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.neighbors import NearestNeighbors
from tiny import tokenizer
from transformers import AutoModel, BertConfig
from voter import CONFUSED, rows

from iclbench import IclError, Pool, Retrieved, Trial
from iclbench.retrieval.search import highest
from iclbench.retrieval.task import with_planted_errors


def pool_of(table, *arguments, **options):
    return Pool.of(*zip(*table, strict=True), *arguments, **options)


def random_rows(count, classes):
    random = Random(0)
    return [(" ".join(f"w{random.randrange(300)}" for _ in range(8)), f"c{n % classes}") for n in range(count)]


@given(st.lists(st.sampled_from([-np.inf, 0.0, 0.5, 1.0]), max_size=20), st.integers(0, 25))
def test_the_highest_scores_are_those_of_a_stable_sort(scores, count):
    finite = [place for place, score in enumerate(scores) if score > -np.inf]
    assert highest(np.array(scores), count).tolist() == sorted(finite, key=lambda place: -scores[place])[:count]


def test_neighbours_agree_with_scikit_learn(monkeypatch):
    monkeypatch.setattr("iclbench.retrieval.search.BLOCK_CELLS", 7 * 200)
    pool = pool_of(random_rows(200, 5))
    distances, nearest = NearestNeighbors(n_neighbors=3, metric="cosine").fit(pool.vectors).kneighbors()
    neighbours = pool.neighbours(3)
    assert neighbours.rows.tolist() == nearest.tolist()
    assert neighbours.similarities == pytest.approx(1 - distances)
    assert pool.retrieve(pool.texts[17], 3) == nearest[17].tolist()


@pytest.mark.parametrize("neighbours", [None, {"Where is my card?": [0, 1, 2, 3, 4]}])
def test_no_duplicate_of_the_query_is_retrieved(neighbours):
    texts = ["Where is my card?", "where  is my CARD", "Where, is my ｃard!", "Where is my new card?", "Hello"]
    pool = Pool.of(texts, list("aabab"), neighbours=neighbours)
    assert pool.retrieve(texts[0], 5) == [3, 4]
    assert pool.available(texts[0]) == 2


@pytest.mark.parametrize(
    ("texts", "query"),
    [
        (["今天天气很好", "我的银行卡丢了"], "银行卡在哪里"),
        (["so 😀", "so 😡"], "very 😡"),
        (["plan a", "plan b"], "b"),
    ],
)
def test_words_are_found_in_any_script(texts, query):
    assert Pool.of(texts, ["x", "y"]).retrieve(query, 1) == [1]


def test_wrong_labels():
    pool = pool_of(rows(400))
    assert pool.confusable == CONFUSED
    drawn = Counter(pool.wrong_label(row, "random") for row in range(0, 400, 4))
    assert set(drawn) == {"pear", "car", "bike"}
    assert min(drawn.values()) > 20


@pytest.mark.parametrize("kind", ["confusable", "random"])
def test_versions_of_a_pool(kind):
    pool = pool_of(random_rows(200, 30))
    task = Retrieved(pool.texts[:20], pool.labels[:20], pool, kind, seed=3)
    noisy = task.noisy_pool(0.15)
    assert noisy.planted == {row for row in range(200) if noisy.labels[row] != pool.labels[row]}
    assert len(noisy.planted) == 30
    assert task.noisy_pool(0.05).planted < noisy.planted
    for index in range(20):
        episode = task.draw(index, 8, seed=0)
        shown = with_planted_errors(episode, noisy.planted).shown
        assert shown == [(pool.texts[row], noisy.labels[row]) for row in pool.retrieve(episode.query, 8)[::-1]]
        assert shown == Trial(task.retrieve_again(episode, noisy)).shown
        assert {episode.answer, *(label for _, label in shown)} <= set(episode.candidates)
        assert 10 <= len(episode.candidates) <= 18
        cleaned = task.retrieve_again(episode, noisy.without(noisy.planted))
        assert len(cleaned.demos) == 8
        assert not noisy.planted & {demo.pool_row for demo in cleaned.demos}


def test_no_square_matrix_is_made():
    pool = pool_of(random_rows(6000, 7))
    tracemalloc.start()
    pool.neighbours(3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000 * 6000 * 8 / 3


def encoder_folder(folder, pooling, modules=("Transformer", "Pooling")):
    torch.manual_seed(0)
    words = tokenizer()
    words.pad_token = "</s>"
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    module = AutoModel.from_config(BertConfig(vocab_size=len(words), initializer_range=0.5, **sizes)).eval()
    module.save_pretrained(folder)
    words.save_pretrained(folder)
    (folder / "pool").mkdir()
    (folder / "pool/config.json").write_text(json.dumps(pooling))
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 12}')
    (folder / "modules.json").write_text(json.dumps([{"type": f"models.{name}", "path": "pool"} for name in modules]))
    return module, words


@pytest.mark.parametrize(
    ("pooling", "tokens"),
    [({"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": False}, 12), ({"pooling_mode": "cls"}, 1)],
)
def test_embeddings_are_those_of_each_text_alone(tmp_path, pooling, tokens):
    module, words = encoder_folder(tmp_path, pooling)
    texts = ["a text that is too long to be read whole", "hi", "middling"]
    pool = Pool.of(texts, list("aab"), str(tmp_path))
    for text, vector in zip(texts, pool.vectors, strict=True):
        states = module(torch.tensor([words.encode(text)[:12]])).last_hidden_state[0].detach()
        mean = states[:tokens].mean(dim=0)
        assert vector == pytest.approx((mean / mean.norm()).numpy(), abs=1e-5)
    assert pool.retrieve("a text that ends otherwise", 1) == [0]
    assert pool.confusable == {"a": "b", "b": "a"}


def test_models_that_would_give_other_vectors_are_refused(here, llama):
    encoder_folder(Path("dense"), {"pooling_mode": "mean"}, ("Transformer", "Pooling", "Dense"))
    encoder_folder(Path("max"), {"pooling_mode_max_tokens": True})
    causes = {"dense": "Dense", "max": "pools", llama: "no sentence-embedding", "./none": "no model folder"}
    for name, cause in causes.items():
        with pytest.raises(IclError, match=cause):
            pool_of(rows(8), name)
