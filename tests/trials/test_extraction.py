import pytest

from iclbench.trials.answers.extraction import extract, without_thinking
from iclbench.trials.answers.judge import read_verdict

NUMBERS, LABELS = ("5", "-5", "12", "9", "7"), ("red", "dark red", "blue")


@pytest.mark.parametrize(
    ("reply", "candidates", "answer"),
    [
        ("<think>7</think>9", NUMBERS, "9"),
        ("<think>7", NUMBERS, None),
        ("12\n\nQuestion:\n3 ? 4 = ?\nAnswer: 7", NUMBERS, "12"),
        ("12\n3 ? 4 = 7", NUMBERS, "12"),
        ("The answer is 12.\n\nQuestion: 3 ? 4\nThe answer is 7.", NUMBERS, "12"),
        ("It is 25", NUMBERS, "25"),
        ("So we get −5.", NUMBERS, "-5"),
        ("10-5", NUMBERS, "5"),
        (r"\boxed{7}, no: \boxed{9}", NUMBERS, "9"),
        ("<answer>3 + 4 = 7</answer> 12", NUMBERS, "7"),
        ("5.0", NUMBERS, "5"),
        ("I can't tell.", NUMBERS, None),
        ("<answer> Blue. </answer>", LABELS, "blue"),
        ("Not blue. I think that it is dark red", LABELS, "dark red"),
        ("This is something that I have considered at length", LABELS, None),
    ],
)
def test_extraction(reply, candidates, answer):
    assert extract(without_thinking(reply), candidates) == answer


def test_cut_off_reasoning_has_no_answer():
    assert extract("First, 3 + 4 = 7 and then", NUMBERS, cut_off=True) is None
    assert without_thinking("so it is 7", starts_inside=True) == ""


@pytest.mark.parametrize(("text", "verdict"), [("YES", True), ("No.", False), ("YES or NO", None), ("Nothing", None)])
def test_verdicts(text, verdict):
    assert read_verdict(text) is verdict
