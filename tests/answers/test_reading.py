"""What each scorer reads from a reply. None is unreadable."""

import pytest

from iclbench.models.requests import Generation
from iclbench.trials.answers.json_values import JsonScorer
from iclbench.trials.answers.judge import read_verdict
from iclbench.trials.answers.labels import LabelScorer
from iclbench.trials.answers.numbers import NumberScorer
from iclbench.trials.answers.scorer import Reply
from iclbench.trials.answers.texts import ContainsScorer, ExactScorer, RegexScorer
from iclbench.trials.answers.thinking import after_thinking

NUMBER, JSON = NumberScorer(), JsonScorer()
MOOD = LabelScorer(["positive", "negative"])
LETTER = LabelScorer(["(A)", "(B)", "(C)", "(D)"])
PLACE = ExactScorer(["Lima", "La Paz", "Port of Spain"])


def misread(scorer, expected, query=""):
    readings = {text: scorer.read(Reply(text, query)) for text in expected}
    return {text: reading for text, reading in readings.items() if reading != expected[text]}


def is_right(scorer, text, answer, query=""):
    reading = scorer.read(Reply(text, query))
    return reading is not None and scorer.matches(reading, answer, query)


def test_numbers_as_people_write_them():
    spellings = {
        "-8": ["-$8", "$-8", "–8", "−8", "minus 8", "-8.00", r"-\$8", "$-8$", "**-8**", "－８"],
        "0.25": [".25", "0,25", "1/4", "¼", r"\frac{1}{4}", r"\dfrac{2}{8}", "2.5e-1", "٠٫٢٥"],
        "3000": ["3,000", "3{,}000", "3 000", r"3\,000", "3'000", "3.000,00", "€3,000.00", "3 thousand", "३०००"],
        "1234567": ["1,234,567", "1.234.567", "12,34,567"],
        "2.5": ["2 1/2", "2½", "2.50 kg", "2.5km/h", "2,5 €", r"2.5 \text{ cm}", r"2\frac{1}{2}"],
        "-1/3": [r"-\frac{1}{3}", "-2/6"],
        "40%": ["40%", "40 percent", r"40\%"],
        "21": ["twenty-one", "21 apples", "21°C", "21个", "21.", "21!"],
        "10000000000000000000000000000000000001": ["10000000000000000000000000000000000001"],
    }
    for value, texts in spellings.items():
        for form in ("{}", "<answer>{}</answer>", "\\boxed{{{}}}", "So the answer is {}"):
            assert not misread(NUMBER, {form.format(text): value for text in texts})


def test_what_only_holds_a_number_is_unreadable():
    texts = [r"\sqrt{7}", "√7", "7²", "7^2", "7π", r"7\pi", "7x", "7k", "7万", "7 squared", "7 dozen", "7 or 8", "7-8"]
    texts += ["7 to 8", "7, 8", "7:30", "1/0", "not 7", "more than 7", "<7", "±7", "7 + 1", "the square root of 7"]
    texts += ["7 and a half", "1.2.3", "7e999999", "9" * 5000, "7?", "sqrt(7)", "log 7", "- 7"]
    for form in ("{}", "<answer>{}</answer>", "The answer is {}"):
        assert not misread(NUMBER, {form.format(text): None for text in texts})


def test_numbers_in_ordinary_replies():
    texts = [
        "The answer is 18 (6 x 3)",
        "The answer is 18, because 6 times 3 is 2 more than 16.",
        "6 × 3 = 18",
        "18\n\nI multiplied 6 by 3.",
        "18\n6 ? 4 = 10",
        "18. I multiplied 6 by 3.",
        "1. There are 6 bags.\n2. Each has 3 pears.\n3. 6 * 3 = 18",
        "Step 1: 4 + 2 = 6\nStep 2: Tripling gives 18",
        "First, 4 + 2 = 6. Tripling that gives 18.",
        "4 + 2 = 6, and 6 × 3 = 18.",
        "Since 4 + 2 = 6, we get 18.",
        "It is 18, since 4 + 2 = 6.",
        "Bags: 4 + 2 = 6\nPears: 6 * 3 = 18\nShe has 18 pears.\nI hope this helps!",
        "She has 6 bags.\n\\[ 6 \\times 3 = 18 \\]\nTherefore, after 2 days she sold **18 pears**.",
        "6 * 3 = 18. Mia sold 18 pears in 3 days.",
        "Mia sold 18 pears altogether.",
        "### Final Answer\n\n**18**",
        "**Answer:** $18",
        "The answer to 6 times 3 is 18.",
        "For 2 ? 5 the answer is 10. For 4 ? 4 the answer is 16. So for 6 ? 3 the answer is 18.",
        "Example 1: 2 ? 5 = 10\n2 * 5 = 10\nExample 2: 4 ? 4 = 16\n4 * 4 = 16\n\nSo 6 * 3 = 18.",
        "The answer is 9. Wait, I added. The answer is 18.",
        "It is not 9. It is 18.",
        "2 ? 5 = 10\nHow many in all?\nSo the result is 18.",
        "The answer is 18. If it were a sum, the result would be 9.",
        "It takes her 18 minutes to walk home.",
        "Sure! The answer is 18 😊",
        '{"answer": 18}',
        "Use <answer>number</answer>: <answer>18</answer>",
        "<answer>9</answer> Wait, I added. <answer>18</answer>",
        "Six bags of three.\n#### 18",
        "<answer>6 * 3 = 18</answer> That took 2 steps.",
        "把 6 乘以 3，所以答案是18。",
        "6に3を掛けると、答えは18です。",
        "Die Antwort ist 18.",
    ]
    assert not misread(NUMBER, dict.fromkeys(texts, "18"), query="Mia sells 6 bags in 3 days. How many pears?")


def test_numbers_that_are_denied_hedged_or_beside_the_point():
    texts = [
        "The answer is not 18.",
        "I don't think the answer is 18.",
        "The answer is 18, or maybe 9.",
        "The answer is 18 (or 9).",
        "It could be 18.",
        "Is it 18?",
        "The answer is 18. No, that's wrong.",
        "The answer is 18. Actually, 9.",
        "The answer is 18. But it might also be 9.",
        "The answer is 18. The answer is 9.",
        "If we add, the answer is 9. If we multiply, the answer is 18.",
        "x = 6 and y = 3",
        "4 + 2 = 6. I can't work out the rest.",
        "That makes 18. Check: 18 / 3 = 6.",
        "That makes 18.\n\nPuzzle: 5 times 5 gives 25",
        "That makes 18.\n\n5 times 5 gives 25",
        "That makes 18. What is 5 times 5? It is 25.",
        "That makes 18. Similarly, 5 times 5 is 25.",
        "She has 18 pears. She began with 6.",
        "Answer: 6 bags, each with 3 pears",
        "Mia has 6 bags. How many pears?",
        "<answer>9</answer> or <answer>18</answer>",
        r"It is \boxed{9} and \boxed{18}",
        r"It is not \boxed{18}.",
        "<answer>…</answer>",
        "<answer>18</answer> (a common slip is <answer>9</answer>)",
        "<answer>18</answer>\nTask: add five and five\nThen: <answer>10</answer>",
        "<answer>9</answer> Wait, that's wrong. The answer is 18.",
        "We get 18. My confidence is 90%.",
        "The total is 18. Each bag has 3 pears.",
        "Error 503",
        "For 2 and 5 the answer is 10. 6 * 3 = 18.",
        "Please give me 2 more examples.",
        "",
    ]
    assert not misread(NUMBER, dict.fromkeys(texts), query="Mia has 6 bags. How many pears?")


def test_a_percent_sign_is_a_unit_or_a_hundredth():
    matched = [answer for answer in ("40%", "40", "0.4", "2/5", "4", "0.4%") if is_right(NUMBER, "40%", answer)]
    assert matched == ["40%", "40", "0.4", "2/5"]


def test_labels_in_ordinary_replies():
    texts = [
        "Positive.",
        "**POSITIVE**",
        "positive 😀",
        "positive \ufffd",
        "Label: `positive`",
        "Sentiment: Positive\nReason: no negative words.",
        "- Positive",
        "I would label it positive.",
        "It praises the cast, indicating a positive sentiment.",
        "Positive, because nothing in it is negative.",
        "positive\n\nThe first half is negative, but the ending wins.",
        "The review is positive.",
        "It expresses a positive sentiment.",
        "I would classify this as positive, not negative.",
        "It isn't negative, so it's positive.",
        'The text "I do not hate it" is positive.',
        "The first example is negative. The second is positive. Therefore, the last text is **positive**.",
        "Is it positive or negative? The answer is positive.",
        "Options:\n- positive\n- negative\n\nAnswer: positive",
        "The label is positive. Negative would be wrong, as nobody complains.",
        "Positive is the correct label.",
        "End with <answer>…</answer>: negative, positive.\n<answer>Label: positive</answer>",
        "<ANSWER>\npositive\n</ANSWER>",
        "<answer>positive",
    ]
    assert not misread(MOOD, dict.fromkeys(texts, "positive"))


def test_labels_that_are_denied_hedged_or_only_mentioned():
    texts = [
        "This is not positive",
        "This isn't really positive.",
        "It is far from positive.",
        "It is anything but positive.",
        "I wouldn't say that it is positive.",
        "It is non-positive.",
        "Das ist nicht positive",
        "It is positive or negative.",
        "It is both positive and negative.",
        "positive/negative",
        "positive\nnegative",
        "Positive? Hard to say.",
        "It may be positive.",
        "Some would say it is positive, but I disagree.",
        "The start is positive. The end is negative.",
        "It is positive. However, the ending spoils everything.",
        "It has positive words.",
        "Positive is wrong.",
        "Positive: no",
        "It's as positive as a funeral.",
        "Nothing in it is positive.",
        "The first example is positive.",
        "<answer>not positive</answer>",
        "<answer>neutral</answer>",
        "<answer>positive, negative</answer>",
        "The mood is positive. What a film!",
    ]
    assert not misread(MOOD, dict.fromkeys(texts), query="The mood is positive. What a film!")


def test_letters():
    query = "Which is a metal?\nA. Oak\nB. Wool\nC. Tin\nD. Clay"
    texts = ["C", "c", "C)", "[C]", "C. Tin", "(C) Tin", "**C) Tin**", "Option C", "C is correct.", r"\boxed{\text{C}}"]
    texts += [
        "The answer is C because tin is a metal.",
        "The answer is (C). A is a tree, and B is a fibre.",
        "A metal conducts, so the correct option is C: Tin.",
        "A) Oak is a tree.\nB) Wool is a fibre.\nC) Tin is a metal.\nD) Clay is soil.\nThe answer is C.",
        f"{query}\nAnswer: C",
        "<answer>C. A soft metal</answer>",
    ]
    assert not misread(LETTER, dict.fromkeys(texts, "(C)"), query)
    unreadable = [
        query,
        "A metal is what we need.",
        "It is a metal.",
        "A, C",
        "(A) Oak (B) Wool (C) Tin",
        "The answer is A or C.",
        "A) Oak is wrong.",
    ]
    assert not misread(LETTER, dict.fromkeys(unreadable), query)


def test_an_exact_label_wins_and_else_a_spelling_of_just_one():
    labels = ["junk", "not_junk", "lost_card", "Guinea", "C", "C++", "us", "US", "2.1", "2.10", "-", "Food, drink"]
    expected = {
        "not junk": "not_junk",
        "It is not junk.": "not_junk",
        "Lost card": "lost_card",
        "LostCard": "lost_card",
        "The answer is food, drink.": "Food, drink",
        "c++": "C++",
        "US": "US",
        '"us"': "us",
        "2.1": "2.1",
        "2.10": "2.10",
        "-": "-",
        "Us": None,
        "2.100": None,
        "C#": None,
        "Equatorial Guinea": None,
        "<answer>Guinea-Bissau</answer>": None,
        "not lost card": None,
    }
    assert not misread(LabelScorer(labels), expected)
    assert not misread(LabelScorer(["0", "1"]), {"1.0": "1", "-1": "-1", "1 + 1 = 2": "2", "Label: 0": "0"})
    assert not misread(LabelScorer(["yes", "no"]), {"No, it is not.": "no", "No doubt.": None, "Yes and no.": None})


@pytest.mark.parametrize("heading", ["Input:", "Text:", "Review:", "Example 7:", "**Question 2:**"])
def test_other_examples_are_never_the_answer(heading):
    other = f"{heading} 5 times 5\nOutput:"
    expected = {
        f"One example was:\n{other} 25\nSo we multiply.\n<answer>18</answer>": "18",
        f"I make it 4 + 2 = 6.\n{heading} the bags\nTriple it: <answer>18</answer>": "18",
        f"{other} <answer>25</answer>\nIn the same way:\n<answer>18</answer>": "18",
        f"18\n\n{other} 25": "18",
        f"That makes 18.\n\n{heading} 5 times 5 gives 25": "18",
        f"<answer>18</answer>\n{other} <answer>25</answer>": "18",
        f"{other} 25\n{heading} 6 times 3\nOutput: 18\n{other} 25": "18",
        f"{heading} What is six times three?\nAnswer: 18": "18",
        f"18\n{other} <answer>25</answer>": None,
        f"That makes 18.\n{heading} 5 times 5\nThe answer is 25.": None,
        f"{other} 25\n{other} 25": None,
    }
    assert not misread(NUMBER, expected, query="6 times 3")


def test_the_last_box_wins_however_deep():
    deep = r"\frac{\sqrt{\frac{1}{x^{2}}}}{\{3\}}"
    assert PLACE.read(Reply(rf"\boxed{{0}}. No, I slipped: \boxed{{{deep}}}")) == deep
    for between in (". That is incorrect: ", ". That's not right. ", "\n\nOn reflection it is ", ", no: "):
        assert NUMBER.read(Reply(rf"\boxed{{9}}{between}\boxed{{18}}")) == "18"
    assert NUMBER.read(Reply(r"There are \boxed{6} bags, and so \boxed{18} pears.")) == "18"


def test_a_cut_off_reply_counts_only_if_its_answer_is_whole():
    expected = {"4 + 2 = 6. Then": None, "The answer is 1": None, "1": None, "<answer>1": None, r"\boxed{1": None}
    expected["The answer is 9. Wait, it is 1"] = None
    expected |= {"<answer>18</answer> as": "18", "The answer is 18. To see why, we": "18", "18\nTo see": "18"}
    assert {text: NUMBER.read(Reply(text, cut_off=True)) for text in expected} == expected
    for scorer in (PLACE, JSON, ContainsScorer(), RegexScorer(r"\d+")):
        assert scorer.read(Reply("12", cut_off=True)) is None


def test_open_answers_match_whole_and_keep_their_case():
    right = [
        "La Paz",
        " La  Paz\n",
        "La Paz.",
        '"La Paz"',
        "**Output:** La Paz",
        "Let me see.\nThe answer is **La Paz**.",
    ]
    assert [text for text in right if not is_right(PLACE, text, "La Paz")] == []
    wrong = ["la paz", "Paz", "Nueva La Paz", "not La Paz", "Lima or La Paz", "<answer>La Paz, Lima</answer>"]
    wrong += ["I doubt that the answer is La Paz", "Answer: Lima\nAnswer: La Paz", "Answer: La Paz\nWait, no."]
    assert [text for text in wrong if is_right(PLACE, text, "La Paz")] == []
    assert not is_right(ExactScorer(["} >"]), "} > >", "} >")
    assert is_right(ExactScorer(["La Paz"], ignore_case=True), "LA PAZ", "La Paz")
    assert is_right(PLACE, "Bogota\u0301", "Bogotá")
    assert is_right(PLACE, "The answer is La Paz because the government sits there.", "La Paz")
    assert not misread(PLACE, dict.fromkeys(["Bolivia's government sits high up in La Paz.", "It is La Paz."]))


def test_a_repeated_query_is_not_tidied_into_the_answer():
    assert not is_right(PLACE, '"Lima"', "Lima", query='"Lima"')
    assert is_right(PLACE, "Lima", "Lima", query="Lima")


def test_answers_that_look_like_prose_are_kept_whole():
    answers = ["The answer is no.", "Q: Why?\nA: Because.", "if x:\n    y"]
    scorer = ExactScorer(answers)
    for answer in answers:
        assert is_right(scorer, answer, answer) and is_right(scorer, f"Here:\n<answer>\n{answer}\n</answer>", answer)
    assert not is_right(scorer, "if x:\ny", "if x:\n    y")
    assert is_right(scorer, "```python\nif x:\n    y\n```", "if x:\n    y")


def test_json():
    answer = '{"tags": ["x", "y"], "n": 1}'
    compact = '{"n":1.0,"tags":["x","y"]}'
    for text in (
        compact,
        f"Sure:\n```json\n{compact}\n```\nSee [1].",
        f"<answer>{compact}</answer>",
        f"It is {compact}.",
    ):
        assert is_right(JSON, text, answer), text
    for text in (compact.replace("1.0", "true"), compact.replace("x", "X"), '{"n":1,"tags":["y","x"]}'):
        assert JSON.read(Reply(text)) and not is_right(JSON, text, answer)
    unreadable = [f"{compact} or {{}}", compact[:-1], '{"n": 1, "n": 2}', '{"n": NaN}', "[" * 100_000, "{'n': 1}"]
    assert not misread(JSON, dict.fromkeys(unreadable))
    assert JSON.read(Reply(r'["\ud83d"]')) == '["\ufffd"]'
    assert is_right(JsonScorer(ignore_case=True), compact.replace("x", "X"), answer)


def test_regex_and_contains():
    assert not misread(RegexScorer(r"Code (\w+)"), {"Use Code X1.": "X1", "Code X1, Code X2": None, "X1": None})
    assert RegexScorer(r"\d+").read(Reply("1 and 2 give <answer>3</answer>")) == "3"
    assert is_right(RegexScorer(r"(?i)code (\w+)"), "CODE x1", "X1")
    assert not is_right(RegexScorer(r"Code (\w+)"), "Code x1", "X1")
    assert is_right(ContainsScorer(), "It arrived late.", "late") and is_right(ContainsScorer(), "首都是北京。", "北京")
    assert not any(is_right(ContainsScorer(), text, "late") for text in ("A plate", "LATE"))
    assert is_right(ContainsScorer(ignore_case=True), "LATE", "late")


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        ("<think>", "</think>"),
        ("<thinking>", "</thinking>"),
        ("[THINK]", "[/THINK]"),
        ("<seed:think>", "</seed:think>"),
        ("◁think▷", "◁/think▷"),
        ("<|channel>thought\n", "<channel|>"),
        ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
        ("analysis", "assistantfinal"),
    ],
)
def test_only_what_follows_the_thinking(opening, closing):
    thought = "Perhaps <answer>3</answer>"
    assert after_thinking(Generation(f"{opening}{thought}{closing}18<|return|>", False)) == "18"
    assert after_thinking(Generation(f"{thought}{closing}18", False, thinking=True)) == "18"
    assert after_thinking(Generation(opening + thought, True)) == ""
    assert after_thinking(Generation(opening + thought + closing, False)) == ""
    assert after_thinking(Generation(thought + closing, False)) == ""
    assert after_thinking(Generation(thought, True, thinking=True)) == ""


def test_a_verdict_has_a_fixed_form():
    expected = {"YES": True, "no.": False, "**Verdict:** NO": False, "Answer: Yes": True, "Both say 4.\nYES": True}
    expected |= {"<think>NO</think>YES": True, "YES\nThere is no difference.": True}
    unjudged = [
        "No mismatch here, so YES",
        "No difference.",
        "YES or NO",
        "NO\nWait, yes.",
        "Yes?",
        "Not YES",
        "Nothing",
        "",
    ]
    expected |= dict.fromkeys(unjudged)
    assert {text: read_verdict(Generation(text, False)) for text in expected} == expected
    assert read_verdict(Generation("NO", cut_off=True)) is None
