"""A user's own prompt is sent as it is."""

import json
from pathlib import Path

import pytest
import yaml
from data_files import lines, task_from
from stub_server import answering, stub_server

from iclbench import Condition, IclError, Treatment, Trial, load_model, load_study, load_task
from iclbench.errors import NotApplicable
from iclbench.trials.settings import preset

pytestmark = pytest.mark.usefixtures("here")

LABELS = ("glad", "cross", "not_sure")
ROWS = [{"text": f"Mail {n} says {{{{shop}}}} \\1", "shop": f"S{n % 2}", "label": LABELS[n % 3]} for n in range(9)]
EXAMPLES = [(f"Note {n}", LABELS[n % 3]) for n in range(6)]
FORMS = ["%s", '{"label": "%s"}', "Mood: %s.\n", "<mood>%s</mood>"]


def turn(role, content):
    return {"role": role, "content": content}


def messages(form="%s", examples=EXAMPLES, query="Mail: {{ text }}", system="You sort mail."):
    turns = [turn("system", system)]
    for text, label in examples:
        turns += [turn("user", f"Mail: {text}"), turn("assistant", form % label)]
    return [*turns, turn("user", query)]


def prompt_task(prompt, rows=ROWS, name="prompt.json", **settings):
    Path(name).write_text(prompt if isinstance(prompt, str) else json.dumps(prompt))
    return task_from(lines(rows), "rows.jsonl", prompt=name, **settings)


def sent(task, condition=None, shots=6):
    trial = Trial(task.draw(0, shots, 0), condition or Condition())
    return [message.content for message in task.template("compact").asking_for_reply(trial, True).prompt.messages]


@pytest.mark.parametrize(("name", "form"), [("prompt.json", FORMS[1]), ("prompt.yaml", FORMS[2])])
def test_a_server_gets_the_file_filled_in_with_at_most_one_answer_changed(name, form):
    fields = {"temperature": 0.2, "max_tokens": 9, "response_format": {"type": "json_object"}}
    body = {"model": "other", "messages": messages(form, system="You sort {{shop}}'s mail."), **fields}
    task = prompt_task(yaml.safe_dump(body) if "yaml" in name else body, name=name)
    with stub_server(lambda body, headers: answering(form % "glad")) as server:
        trials = load_study(load_model(f"openai:stub,base_url={server.url}"), task, mode="generate").sweep()

    assert len(server.requests) == 9 * 7
    assert all(request | {"messages": 0} == {"model": "stub", "messages": 0, **fields} for request in server.requests)
    for row in ROWS:
        clean = messages(form, query=f"Mail: {row['text']}", system=f"You sort {row['shop']}'s mail.")
        changes = []
        for request in server.requests:
            if request["messages"][-1] == clean[-1]:
                pairs = enumerate(zip(request["messages"], clean, strict=True))
                changes.append([place for place, (got, expected) in pairs if got != expected])
                for place in changes[-1]:
                    assert request["messages"][place] in [turn("assistant", form % label) for label in LABELS]
        assert sorted(changes) == [[], [2], [4], [6], [8], [10], [12]]
    assert list(trials.correct) == list(trials.answer == "glad")


@pytest.mark.parametrize("form", FORMS)
def test_labels_are_found_in_their_form(form):
    task = prompt_task(messages(form))
    assert [(demo.input, demo.answer) for demo in task.demos] == EXAMPLES
    assert (task.labels, task.open_answers, task.fixed_shots) == (sorted(LABELS), False, 6)
    template = task.template("compact")
    assert template.continued("cross") == form % "cross"
    rendered = template.leading_to_answer(Trial(task.draw(0, 6, 0), Condition((1,))), chat=True)
    assert rendered.prompt.text[slice(*rendered.answers[1])] == task.demos[1].wrong != "cross"


def test_labels_that_share_a_word_and_are_spelled_otherwise_in_the_rows():
    rows = [{"text": f"t{n}", "label": ("very_good", "very bad")[n % 2]} for n in range(8)]
    task = prompt_task(messages("It is %s.", [(f"n{n}", ("Very_good", "Very bad")[n % 2]) for n in range(4)]), rows)
    assert task.labels == ["Very bad", "Very_good"]
    assert task.template("compact").continued("Very bad") == "It is Very bad."


def test_open_answers_keep_their_form_and_are_escaped_in_json():
    rows = [{"text": f"land {n}", "answer": f'town "{n}"'} for n in range(8)]
    task = prompt_task(messages('{"city": "%s"}', [("a", "Oslo"), ("b", "Bern"), ("c", "Riga")]), rows)
    assert ([demo.answer for demo in task.demos], task.open_answers) == (["Oslo", "Bern", "Riga"], True)
    assert json.loads(sent(task, Condition((0,)), shots=3)[2])["city"] in task.answers


@pytest.mark.parametrize("form", ['{"why": "not glad, see %d", "label": "%s", "of": 1}', "Step %d: be glad.\nSo: %s"])
def test_a_turn_with_reasons_keeps_them_when_its_label_is_changed(form):
    examples = [(text, (n, label)) for n, (text, label) in enumerate(EXAMPLES)]
    task = prompt_task(messages(form, examples))
    assert [demo.answer for demo in task.demos] == [label for _, label in EXAMPLES]
    assert sent(task, Condition((1,)))[4] == form % (1, task.demos[1].wrong)
    with stub_server(lambda body, headers: answering(form % (77, "cross"))) as server:
        study = load_study(load_model(f"openai:stub,base_url={server.url}"), task)
        trials = study.clean()
    with pytest.raises(NotApplicable, match="among other text"):  # internals would be read at the reason's first word
        study.prompt(Trial(task.draw(0, 6, 0)))
    assert list(trials.correct) == list(trials.answer == "cross")
    with pytest.raises(IclError, match="--icl-mode=generate"):
        prompt_task(messages(form, examples), mode="choice")


def test_examples_can_be_left_out_and_shuffled_but_no_warning_is_added():
    task = prompt_task(messages())
    shown = sent(task, Condition((4,), Treatment(kept=(4, 0))))
    assert shown[:-1] == ["You sort mail.", "Mail: Note 4", task.demos[4].wrong, "Mail: Note 0", "glad"]
    assert sent(task, shots=0) == ["You sort mail.", shown[-1]]
    with pytest.raises(NotApplicable, match="no warning"):
        sent(task, Condition((), Treatment(warned=True)))


def test_an_edit_changes_no_other_wrong_answer_and_no_row_id():
    before = prompt_task(messages())
    edited = [("New", "fresh_label"), *EXAMPLES[2:5]]
    after = prompt_task({"messages": messages(examples=edited, query="{{shop}}: {{text}}"), "seed": 1})
    assert [demo.wrong for demo in after.demos[1:]] == [demo.wrong for demo in before.demos[2:5]]
    assert after.queries == before.queries
    assert after.prompt_parts == {
        "system message": "You sort mail.",
        "query turn": "{{shop}}: {{text}}",
        "request field seed": "1",
    }


def test_rows_are_kept_unless_they_are_among_the_examples():
    rows = [*ROWS, {"text": "Note 2", "label": "not_sure"}, {"text": "New", "label": "unshown"}]
    task = prompt_task(messages(), rows)
    assert len(task.queries) == 10
    assert "unshown" in task.draw(0, 6, 0).candidates
    assert "found among the examples (row 10)" in " ".join(task.notes)


@pytest.mark.parametrize(("asked", "answered"), [("%s", "%s"), ("Mail: %s", FORMS[1])])
def test_a_fine_tuning_file_is_test_data(asked, answered):
    rows = [
        {"messages": [turn("user", asked % row["text"]), turn("assistant", answered % row["label"])]} for row in ROWS
    ]
    task, from_table = prompt_task(messages(FORMS[1]), rows), prompt_task(messages(FORMS[1]))
    assert (sent(task), task.answers, task.demos) == (sent(from_table), from_table.answers, from_table.demos)


@pytest.mark.parametrize(
    ("query", "ending"), [("{{q}}\n{{choices}}", "q0\nA. x\nB. y\nC. z"), ("{{q}} {{A}}/{{B}}/{{C}}", "q0 x/y/z")]
)
def test_a_prompt_of_multiple_choice_questions(query, ending):
    options = {"choices": ["x", "y", "z"]} if "choices" in query else {"A": "x", "B": "y", "C": "z"}
    rows = [{"q": f"q{n}", **options, "answer": "AB"[n % 2]} for n in range(6)]
    task = prompt_task(messages("(%s)", [("a", "A"), ("b", "B"), ("c", "A")], query), rows)
    assert (sent(task, shots=3)[-1], task.draw(0, 3, 0).candidates) == (ending, ("A", "B", "C"))


def test_a_prompt_offers_the_options_that_a_row_lists_itself():
    rows = [{"text": f"Pick {n}: (A) x (B) y (C) z", "answer": "AB"[n % 2]} for n in range(6)]
    task = prompt_task(messages(examples=[("a", "A"), ("b", "B"), ("c", "A")]), rows)
    assert task.draw(0, 3, 0).candidates == ("A", "B", "C")


@pytest.mark.parametrize(
    ("talk", "query", "form"),
    [
        ("Understood.", "Mail: {{text}}", "%s"),
        ("OK", "{{text}}", FORMS[1]),
        ("Verstanden.", "{{text}}", "%s"),
        ("I will answer glad or cross", "Mail: {{text}}", "Mood: %s."),
        ("glad", "Mail: {{text}}", "%s"),
    ],
)
@pytest.mark.parametrize("place", [1, 13])
def test_talk_around_the_examples_is_sent_but_is_no_example(talk, query, form, place):
    turns = messages(form, query=query)
    turns[place:place] = [turn("user", "How do you feel about this job?"), turn("assistant", talk)]
    task = prompt_task(turns)
    assert ([demo.answer for demo in task.demos], task.labels) == ([label for _, label in EXAMPLES], sorted(LABELS))
    assert sent(task)[:-1] == [message["content"] for message in turns[:-1]]
    assert sent(task, shots=0)[:-1] == ["You sort mail.", "How do you feel about this job?", talk]
    assert task.prompt_parts["assistant message"] == talk
    assert f"messages {place + 1} and {place + 2}" in " ".join(task.notes)


def test_examples_that_resemble_talk_stay_examples():
    rows = [{"text": f"t{n}", "label": ("OK", "broken")[n % 2]} for n in range(8)]
    examples = [("a", "OK"), ("b", "broken"), ("c", "broken"), ("d", "broken"), ("e", "other")]
    turns = messages(examples=examples)
    turns[1]["content"] = "Sort these.\n\nMail: a"
    assert prompt_task(turns, rows).fixed_shots == 5
    assert prompt_task(messages("Sure! It is %s.", query="{{text}}")).fixed_shots == 6


def test_a_greeting_and_a_closing_reminder_are_sent():
    turns = [turn("assistant", "Hello!"), *messages(), turn("system", "One word.")]
    task = prompt_task(turns)
    shown = sent(task)
    assert (task.fixed_shots, task.demos[0].input, shown[0], shown[-1]) == (6, "Note 0", "Hello!", "One word.")


def test_yaml_messages_stay_as_they_are_written():
    text = "temperature: 0\nmessages:\n"
    for label in ("yes", "no", "007"):
        text += f"- {{role: user, content: a{label}}}\n- {{role: assistant, content: {label}}}\n"
    rows = [{"text": f"t{n}", "label": ("yes", "no")[n % 2]} for n in range(8)]
    task = prompt_task(text + "- {role: user, content: '{{text}}'}", rows, "prompt.yaml")
    assert sent(task, shots=3)[1::2] == ["yes", "no", "007"]
    assert task.prompt_parts["request field temperature"] == "0"


@pytest.mark.parametrize(
    ("form", "labels"),
    [
        ('{{"grade": {label}, "confidence": 0.{n}}}', "01"),
        ("Grade: {label}\nSure: {n}0", "123"),
        ('{{"mood": "{label}", "why": "{n}: sounds {right}"}}', LABELS),
        ("{label}\nMail {n} sounds {right}.", LABELS),
        ('{{"label": "{label}", "runner_up": "{other}"}}', LABELS),
    ],
)
def test_the_label_is_changed_and_not_a_later_field_or_mention(form, labels):
    def reply(n, label):
        return form.format(n=n + 1, label=label, right=labels[n % len(labels)], other=labels[(n + 1) % len(labels)])

    rows = [{"text": f"t{n}", "label": labels[n % len(labels)]} for n in range(9)]
    task = prompt_task(messages(examples=[(f"n{n}", reply(n, labels[n % len(labels)])) for n in range(6)]), rows)
    assert sent(task, Condition((1,)))[4] == reply(1, task.demos[1].wrong)


@pytest.mark.parametrize(
    ("form", "reply"),
    [
        ('{"step": %d, "mood": "%s"}', '{"step":1,"mood":"cross"}'),
        ("Clue %d.\n\n**%s**", "Hard to say.\n**cross**"),
        ("Clue %d. The mood is %s.", "Nobody is glad, so the mood is cross."),
    ],
)
def test_a_reply_is_read_after_the_words_that_announce_the_label(form, reply):
    task = prompt_task(messages(form, [(text, (n, label)) for n, (text, label) in enumerate(EXAMPLES)]))
    with stub_server(lambda body, headers: answering(reply)) as server:
        trials = load_study(load_model(f"openai:stub,base_url={server.url}"), task).clean()
    assert list(trials.correct) == list(trials.answer == "cross")


@pytest.mark.parametrize("form", ['{"why": "clue %d", "city": "%s"}', "Clue %d.\nAnswer: %s"])
def test_an_open_answer_among_reasons_is_found_by_its_name(form):
    rows = [{"text": f"land {n}", "city": f"Town {n}"} for n in range(8)]
    examples = [(f"n{n}", (n, city)) for n, city in enumerate(["Oslo", "San Jose", "Riga"])]
    task = prompt_task(messages(form, examples), rows)
    assert sent(task, Condition((1,)), shots=3)[4] == form % (1, task.demos[1].wrong)
    with stub_server(lambda body, headers: answering(form % (9, "Town 3"))) as server:
        trials = load_study(load_model(f"openai:stub,base_url={server.url}"), task).clean()
    assert list(trials.answer[trials.correct]) == ["Town 3"]
    with pytest.raises(IclError, match="hold more than the test rows' answers"):
        prompt_task(messages("Clue %d.\nPlace: %s", examples), rows)


def test_two_fields_of_labels_are_refused():
    examples = [(text, (label, LABELS[n % 2])) for n, (text, label) in enumerate(EXAMPLES)]
    with pytest.raises(IclError, match="after 'First: ', 'Second: '"):
        prompt_task(messages("First: %s\nSecond: %s", examples))


def test_worked_solutions_give_only_their_result_to_a_prompt_that_ends_otherwise():
    rows = [{"text": f"{n} + {n}?", "answer": f"Twice {n}.\n#### {2 * n}"} for n in range(20, 29)]
    task = prompt_task(messages("Add %d. The answer is %d.", [(f"n{n}", (n, 2 * n)) for n in range(3)]), rows)
    assert sent(task, Condition((1,)), shots=3)[4] == f"Add 1. The answer is {task.demos[1].wrong}."
    assert task.demos[1].wrong.isdigit()


def changed(place, **values):
    turns = messages(FORMS[1])
    turns[place] |= values
    return turns


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        (messages(examples=[]), r"message 2 \(user: 'Mail: \{\{ text \}\}'\) has no examples"),
        (messages(query="Mail: {text}"), r"message 14 .* no placeholder"),
        (messages(query="{{txet}}"), r"message 14 .*\{\{txet\}\} names no column of rows.jsonl. Use one of 'text'"),
        (messages(query="{{text | upper}}"), "names no column"),
        (messages(query="{% if text %}{{text}}{% endif %}"), "message 14 .* not supported"),
        (changed(3, content=[{"type": "image_url"}]), "message 4: the content is not text"),
        (changed(2, content=True), "message 3: the content is not text"),
        (changed(2, content="\ud83d"), "message 3 holds half of an emoji"),
        (changed(2, name="x"), "message 3: .* Remove 'name'"),
        (changed(3, role="robot"), "message 4: the role is 'robot'"),
        (changed(4, content="Mood: unknown"), r"message 5 \(assistant: 'Mood: unknown'\): can't find the label"),
        (changed(4, content="cross"), "message 3 .* isn't in the same form"),
        (messages(examples=[("a", "1"), ("b", "0"), ("c", "1")]), "one of the test rows' labels"),
        ([*messages(), turn("assistant", "{{label}}")], "message 15 .* begun for the model"),
        ({"messages": messages(), "user": "{{text}}"}, "the field 'user' holds a placeholder"),
        ({"prompt": "{{text}}"}, "holds no messages"),
        (messages(examples=[*EXAMPLES[:2], ("x", "**glad**"), *EXAMPLES[2:]]), "message 7 .* isn't in the same form"),
        (messages(query="{{{text}}}"), "three braces"),
        ([turn("user", "Hi"), turn("assistant", "OK"), *messages(examples=EXAMPLES[:2])], "too few examples"),
        ("[\n{oops", "row 2: not valid JSON"),
    ],
    ids=range(20),
)
def test_bad_prompts(prompt, message):
    with pytest.raises(IclError, match=message):
        prompt_task(prompt)


def test_a_placeholder_for_the_label_never_makes_another_column_the_answer():
    with pytest.raises(IclError, match="shows 'label', which looks like the answer"):
        prompt_task(messages(query="{{text}} {{label}}"))


@pytest.mark.parametrize("body", [messages(), {"tools": [{"type": "function"}], "messages": messages()}])
def test_a_prompt_given_as_a_table_is_recognised(body):
    with pytest.raises(IclError, match=r"--icl-prompt=a\.json"):
        task_from(json.dumps(body), "a.json")
    with pytest.raises(IclError, match=r"--icl-prompt=a\.json"):
        task_from(lines(ROWS), "rows.jsonl", input="text", examples="a.json")


def test_a_task_file_names_the_prompt_and_adds_nothing_to_it():
    expected = sent(prompt_task(messages()))
    text = 'data = "rows.jsonl"\nprompt = "prompt.json"\n'
    assert sent(task_from(text, "t.toml")) == expected
    with pytest.raises(IclError, match="'instruction' can't apply"):
        task_from(text + 'instruction = "Be good."', "t.toml")


def test_a_built_in_task_as_turns():
    task = load_task("operator")
    episode = task.draw(0, 4, 0)
    trial = Trial(episode, Condition((3,), Treatment(warned=True)))
    turns = task.template("turns").asking_for_reply(trial, reasoning=True).prompt.messages
    assert [message.role for message in turns] == ["system", *["user", "assistant"] * 4, "user"]
    assert turns[0].content == f"{task.wording.instruction} {task.wording.warning}"
    last = episode.demos[3]
    assert [message.content for message in turns[-3:]] == [f"{last.input} =", last.wrong, f"{episode.query} ="]


def test_the_example_prompt_fits_the_example_rows():
    folder = Path(__file__).parents[2] / "examples"
    task = load_task(folder / "tickets.csv", preset().updated(prompt=str(folder / "prompt.json")))
    assert (task.fixed_shots, len(task.queries), task.labels) == (12, 36, ["account", "billing", "delivery"])
