from random import Random

import numpy as np
import pytest

from iclbench import IclError
from iclbench.mech import audit_pool
from iclbench.retrieval.pool import Pool


def topics(rows, classes=4, telling=3):
    """Each text has some words of its class among words that all classes use."""
    random, texts, labels = Random(0), [], []
    for row in range(rows):
        words = [f"topic{row % classes}word{random.randrange(12)}" for _ in range(telling)]
        texts.append(" ".join(words + [f"any{random.randrange(50)}" for _ in range(4)]))
        labels.append(f"class {row % classes}")
    return Pool.of(texts, labels)


@pytest.mark.parametrize(("classes", "kind"), [(2, "random"), (8, "random"), (8, "confusable")])
def test_planted_errors_are_flagged_with_their_true_labels(classes, kind):
    clean = topics(600, classes)
    noisy = clean.with_noise(0.1, kind=kind)
    suspects = audit_pool(noisy).query("status == 'suspect'")
    caught = suspects[suspects.index.isin(noisy.planted)]
    assert len(caught) > 0.9 * max(len(noisy.planted), len(suspects))
    assert caught.expected.tolist() == [clean.labels[row] for row in caught.index]
    assert set(audit_pool(clean).status) == {"ok"}


@pytest.mark.parametrize("classes", [2, 8])
def test_texts_that_say_nothing_of_their_labels_are_neither_ok_nor_suspect(classes):
    assert set(audit_pool(topics(400, classes, telling=0)).status) == {"can't tell"}


def test_random_errors_among_many_classes_are_found():
    noisy = topics(4000, 80, telling=1).with_noise(0.15, kind="random")
    suspects = set(audit_pool(noisy).query("status == 'suspect'").index)
    assert len(suspects & noisy.planted) > 0.4 * len(noisy.planted)
    assert len(suspects - noisy.planted) < 0.1 * len(suspects)


def test_a_pool_too_small_to_learn_from_has_no_suspects():
    for seed in range(10):
        assert "suspect" not in set(audit_pool(topics(40, 2, telling=0).with_noise(0.15, seed)).status)


def test_copies_of_a_wrong_row_do_not_vouch_for_each_other():
    clean = topics(400)
    table = audit_pool(Pool.of([*clean.texts, *["topic1word1 topic1word2 odd"] * 5], [*clean.labels, *["class 2"] * 5]))
    assert set(table.index[:5]) == set(range(400, 405))


def test_a_rare_class_is_not_checked():
    table = audit_pool(topics(100).relabelled({3: "rare", 7: "rare"}))
    assert table.index[table.status == "can't be checked"].tolist() == [3, 7]
    assert np.isnan(audit_pool(topics(8)).suspicion).all()


def test_too_many_classes_are_refused():
    with pytest.raises(IclError, match="1,001 classes"):
        audit_pool(topics(5005, classes=1001))
