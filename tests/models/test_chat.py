"""Chat prompts, under templates written in the manner of the common model families."""

import json

import numpy as np
import pytest
import tiny as tiny_models
import torch
from hypothesis import given
from hypothesis import strategies as st

from iclbench import IclError, NotApplicable, load_model
from iclbench.models.encoding import Encoder
from iclbench.models.requests import Generate, Inspect, Message, Prompt, Readout, Score

CONTROL = ["<|start|>", "<|end|>", "<|return|>", "<|channel|>", "<|message|>", "[INST]", "[/INST]"]
LLAMA = (
    "{{ bos_token }}Today: {{ strftime_now('%d %b %Y') if strftime_now is defined }}\n"
    "{% for m in messages %}<|start|>{{ m.role }}\n\n{{ m.content | trim }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n\n{% endif %}"
)
QWEN = (
    "{% for m in messages %}<|start|>{{ m.role }}\n"
    "{% if loop.last and m.role == 'assistant' %}<think>\n\n</think>\n\n{% endif %}{{ m.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n"
    "{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}{% endif %}"
)
GEMMA = (
    "{{ bos_token }}{% set system = messages[0].content + '\n\n' if messages[0].role == 'system' else '' %}"
    "{% for m in messages if m.role != 'system' %}<|start|>{{ m.role | replace('assistant', 'model') }}\n"
    "{{ system if loop.first }}{{ m.content | trim }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>model\n{% endif %}"
)
MISTRAL = (
    "{{ bos_token }}{% for m in messages %}{% if m.role == 'assistant' %}{{ ' ' + m.content | trim + eos_token }}"
    "{% else %}[INST] {{ m.content }}[/INST]{% endif %}{% endfor %}"
)
GPT_OSS = (
    "{% macro header() %}Date: {{ strftime_now('%Y-%m-%d') }}{% endmacro %}{{ header() }}"
    "{% for m in messages %}<|start|>{{ m.role }}{{ '<|channel|>final' if m.role == 'assistant' }}<|message|>"
    "{{ m.content }}{{ '<|return|>' if loop.last and m.role == 'assistant' else '<|end|>' }}{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant{% endif %}"
)
REPEATING = "{% for m in messages %}<|start|>{{ m.content | trim }}|{{ m.content }}<|end|>{% endfor %}<|start|>"
FAMILIES = {"llama": LLAMA, "qwen": QWEN, "gemma": GEMMA, "mistral": MISTRAL, "gpt-oss": GPT_OSS}

TURNS = [("system", "Sort it."), ("user", " good\n"), ("assistant", "yes"), ("user", "good"), ("assistant", "no")]
PROMPT = Prompt(tuple(Message(*turn) for turn in [*TURNS, ("user", "fine")]))


def words(template):
    tokenizer = tiny_models.tokenizer(template=template)
    tokenizer.add_special_tokens({"additional_special_tokens": CONTROL})
    return tokenizer


def as_dicts(prompt):
    return [{"role": message.role, "content": message.content} for message in prompt.messages]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny_models.build(tmp_path_factory.mktemp("chat"), words=words(QWEN))


@pytest.fixture(scope="module")
def plain(folder):
    return tiny_models.Plain(folder)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_whole_reply_scores_as_the_finished_conversation_does(folder, plain, family):
    model = load_model(folder)
    model.backend.encoder.tokenizer.chat_template = FAMILIES[family]
    replies = ("yes", "no way", " Paris ")
    [scores] = model.run([Score(PROMPT, replies, ends_turn=True)])

    def tokens(messages, opened):
        template = FAMILIES[family].replace("strftime_now('%d %b %Y')", "'01 Jan 2025'")
        template = template.replace("strftime_now('%Y-%m-%d')", "'2025-01-01'")
        options = {"chat_template": template, "add_generation_prompt": opened, "enable_thinking": False}
        return plain.tokenizer.apply_chat_template(messages, **options)["input_ids"]

    start = len(tokens(as_dicts(PROMPT), True))
    if family == "gpt-oss":
        start += len(plain.tokenizer.tokenize("<|channel|>final<|message|>"))
    for reply, score in zip(replies, scores, strict=True):
        ids = tokens([*as_dicts(PROMPT), {"role": "assistant", "content": reply}], False)
        end = max(at for at, token in enumerate(ids) if token in plain.tokenizer.all_special_ids)
        logs = plain.module(torch.tensor([ids])).logits[0].log_softmax(-1)
        assert score == pytest.approx(sum(logs[at - 1, ids[at]].item() for at in range(start, end + 1)), abs=2e-4)


@pytest.mark.parametrize(
    ("template", "ending"),
    [
        (tiny_models.TEMPLATE, "\n"),
        ("{% for m in messages %}<|start|>{{ m.role }}:{{ m.content }}{% endfor %}", "<|start|>"),
        ("{% for m in messages %}{{ m.content }} <|end|>\n{% endfor %}{{ eos_token }}", " <|end|>"),
    ],
)
def test_other_ways_to_end_a_turn(template, ending):
    assert Encoder(words(template), None).template.end_of_turn == ending


ENCODERS = [Encoder(words(template), None) for template in [*FAMILIES.values(), REPEATING]]
CONTENTS = st.text(" \nab", max_size=6) | st.sampled_from(["user", "assistant", "Today"])


@given(st.sampled_from(ENCODERS), st.lists(CONTENTS, min_size=1, max_size=5), st.sampled_from(["", "a b"]))
def test_offsets_point_at_each_tokens_own_characters(encoder, contents, prefill):
    roles = ["user", "assistant"] * 3
    prompt = Prompt(tuple(map(Message, roles, contents, strict=False)), prefill)
    covered = set()
    for piece, (start, end) in zip(encoder.pieces(encoder.prompt(prompt)), encoder.offsets(prompt), strict=True):
        assert end == 0 or prompt.text[start:end] == piece
        covered.update(range(start, end))
    written = [*prompt.spans, (len(prompt.text) - len(prefill), len(prompt.text))]
    places = {place for start, end in written for place in range(start, end)}
    assert {place for place in places if not prompt.text[place].isspace()} <= covered <= places


def test_attention_goes_to_the_right_one_of_two_equal_messages(folder, plain):
    [result] = load_model(folder).run([Inspect(PROMPT, (), ("allocation",), spans=(PROMPT.spans[3],))])
    options = {"add_generation_prompt": True, "enable_thinking": False}
    ids = plain.tokenizer.apply_chat_template(as_dicts(PROMPT), **options)["input_ids"]
    first = len(plain.tokenizer.apply_chat_template(as_dicts(PROMPT)[:4])["input_ids"]) - len("good") - 2
    assert plain.tokenizer.decode(ids[first : first + 4]) == "good"
    attentions = plain.module(torch.tensor([ids]), output_attentions=True).attentions
    expected = [layer[0, :, -1, first : first + 4].mean(-1) for layer in attentions]
    np.testing.assert_allclose(result["allocation"][0], torch.stack(expected), atol=1e-5)


def test_a_readout_is_where_whole_replies_first_differ():
    encoder = Encoder(words(MISTRAL), None)
    tokens, right, wrong = encoder.readout(PROMPT, Readout("answer", ("no", "no way")))
    assert encoder.tokenizer.decode(tokens).endswith("fine[/INST] no")
    assert encoder.pieces((*right, *wrong)) == ["</s>", " "]


def test_messages_that_a_template_rewrites_are_not_located():
    with pytest.raises(NotApplicable, match="rewrites the messages"):
        Encoder(words("{% for m in messages %}{{ m.content | upper }}{% endfor %}"), None).offsets(PROMPT)


def test_a_templates_refusal_comes_before_the_weights_load(folder):
    model = load_model(folder)
    model.backend.encoder.tokenizer.chat_template = "{{ raise_exception('System role not supported') }}"
    with pytest.raises(IclError, match="refuses the messages: System role not supported"):
        model.run([Score(PROMPT, ("yes",), ends_turn=True)])
    assert "engine" not in vars(model.backend)


def test_request_fields_are_honoured(folder, plain):
    def by_hand(count, thinking):
        options = {"add_generation_prompt": True, "enable_thinking": thinking, "return_tensors": "pt"}
        ids = plain.tokenizer.apply_chat_template(as_dicts(PROMPT), **options)["input_ids"]
        return plain.tokenizer.decode(plain.module.generate(ids, max_new_tokens=count)[0, ids.shape[1] :])

    whole = by_hand(20, False)
    stop = next(character for character in whole[5:] if character.isascii())
    bodies = [
        {"temperature": 0, "model": "any", "top_p": 0.9, "tools": None},
        {"max_completion_tokens": 3},
        {"stop": stop},
        {"chat_template_kwargs": {"enable_thinking": True}},
    ]
    replies = load_model(folder).run(Generate(PROMPT, 20, fields=json.dumps(body)) for body in bodies)
    expected = [whole, by_hand(3, False), whole.partition(stop)[0], by_hand(20, True)]
    assert [reply.text for reply in replies] == expected
    assert len(set(expected)) == 4


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"response_format": {"type": "json_object"}}, "'response_format'.*--icl-mode=choice"),
        ({"tools": [{"type": "function"}]}, "'tools'.*server"),
        ({"temperature": 0.7}, "'temperature'.*Set it to 0"),
        ({"never_heard_of": 1}, "'never_heard_of'"),
        ({"stop": 7}, "Bad value for the request's stop"),
    ],
)
def test_request_fields_that_cannot_be_honoured_are_refused(folder, body, message):
    model = load_model(folder)
    with pytest.raises(IclError, match=message):
        model.run([Generate(PROMPT, 5, fields=json.dumps(body))])
    assert "engine" not in vars(model.backend)
