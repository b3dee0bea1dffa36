import pytest
from hypothesis import given
from hypothesis import strategies as st

from iclbench import IclError, Treatment, load_model, load_study, load_task
from iclbench.trials.episode import sweep

TASKS = {name: load_task(name) for name in ("operator", "operator-interleaved", "fake-word")}


@given(st.sampled_from(list(TASKS)), st.integers(0, 199), st.integers(3, 40), st.integers(0, 9))
def test_one_example_is_wrong_and_none_is_the_query(name, index, shots, seed):
    episode = TASKS[name].draw(index, shots, seed)
    clean, *corrupted = sweep([episode])
    assert episode == TASKS[name].draw(index, shots, seed)
    assert episode.query not in [text for text, _ in clean.shown]
    assert len(corrupted) == len(clean.shown) == shots
    for position, trial in enumerate(corrupted):
        assert [at for at in range(shots) if trial.shown[at] != clean.shown[at]] == [position]
        assert trial.under(Treatment(warned=True)).shown == trial.shown


@given(st.integers(0, 299), st.integers(0, 9))
def test_operator_examples_tell_the_rules_apart(index, seed):
    episode = TASKS["operator"].draw(index, 8, seed)
    for demo in episode.demos:
        a, b = map(int, demo.input.split(" ? "))
        by_hand = {"plus": a + b, "minus": a - b, "multiplication": a * b}
        assert len(set(by_hand.values())) == 3
        assert (int(demo.answer), int(demo.wrong)) == (by_hand[episode.rule], by_hand[episode.wrong_rule])


def study(model="majority", **settings):
    return load_study(load_model(f"scripted:{model}"), "operator", **settings)


def test_more_queries_change_no_existing_trial():
    assert study(queries=50).episodes()[:20] == study(queries=20).episodes() != study(queries=20, seed=1).episodes()


def test_the_paper_preset_asks_the_papers_queries_three_times():
    episodes = study(preset_name="paper").episodes()
    pairs = "01 05 09 11 27 28 31 32 50 65 67 69 73 74 77 82 88 90 93 95"
    assert " ".join(sorted({episode.query_id[:2] for episode in episodes})) == pairs
    assert len({repr(episode.demos) for episode in episodes}) == len(episodes) == 180


def test_heads_are_chosen_and_tested_on_different_queries():
    sample = study(head_queries=20).sample
    chosen, tested = sample.for_internals(), sample.held_out(180)
    assert {episode.query for episode in chosen}.isdisjoint(episode.query for episode in tested)


def test_a_tie_is_not_correct_and_is_counted():
    trials = study("tie", queries=6).sweep()
    assert not trials.correct.any()
    assert set(trials.status) == {"tie"}


def test_no_majority_is_refused():
    with pytest.raises(IclError, match="don't outnumber"):
        study().sweep(2)
