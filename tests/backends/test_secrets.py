"""No credential reaches a name, a message, a repr or a file."""

import base64
import traceback

import pytest
from hypothesis import given
from hypothesis import strategies as st
from stub_server import answering, stub_server

from iclbench import IclError, load_model, load_study
from iclbench.models.backend import open_backend
from iclbench.models.spec import Spec

pytest.importorskip("openai")
SECRET = "Zq7hunter2Xy"
SPECS = [
    "gpt2,hf_token={}",
    "vllm:gpt2,hf_token={}",
    "vllm:gpt2,anything={}",
    'vllm:gpt2,hf_overrides={{"a": "{}"}}',
    "gpt2,{}",
    "gpt2,{}==",
    "gpt2 token={}",
    "gpt2,adapter=user:{}@host/adapter",
    "gpt2,memory_mb={}",
    "gpt2,dtype={}",
    "user:{}@host",
    "user:{}@host/v1,chat=true",
    "https://user:{}@host/model",
    "openai:user:{}@host",
    "openai:https://host/{}/v1",
    "openai:{}@host",
    "openai:m,api_key={}",
    "openai:m,api_key_env={}",
    "openai:m,timeout={}",
    "openai:m,base_url=user:{}@host/v1",
    "openai:m,base_url=host/{}/v1",
    "openai:m,base_url=http://user:{}@127.0.0.1:9/v1",
    "openai:m,base_url=http://{}@127.0.0.1:9/v1",
    "openai:m,base_url=http://{}:12/34@127.0.0.1:9/v1",
    "openai:m,base_url=http://user:{}#x@127.0.0.1:9/v1",
    "openai:m,base_url=http://user:{},a=b@127.0.0.1:9/v1",
    "openai:m,base_url=http://[{}/v1",
    "openai:m,base_url=http://127.0.0.1:9/{}/v1",
    "openai:m,base_url=http://127.0.0.1:9/v1?key={}",
    "openai:m,base_url=http://127.0.0.1:9/v1?api-version={}",
    "openai:m,base_url=http://127.0.0.1:9/v1?{}",
    "openai:m,base_url=http://127.0.0.1:9/v1#{}",
    'openai:m,base_url=http://127.0.0.1:9/v1,extra_body={{"key": "{}"}}',
    'openai:m,base_url=http://127.0.0.1:9/v1,extra_body={{"key": {}',
]


def everything_in(error):
    """Its traceback and attributes, and those of every exception chained to it, suppressed or not."""
    texts = []
    while error:
        texts += [*traceback.format_exception(error), repr(error), repr(vars(error))]
        error = error.__cause__ or error.__context__
    return "\n".join(texts)


def everything_shown(text):
    shown = []
    try:
        spec = Spec.parse(text)
        shown += [str(spec), repr(spec)]
        model = load_model(text)
        shown += [model.name, repr(model), repr(model.backend.options), str(model.backend.options)]
        if spec.backend == "openai":
            shown.append(str(model.backend.describe()))
    except IclError as error:
        shown.append(everything_in(error))
    return "\n".join(shown)


@pytest.mark.parametrize("form", SPECS)
def test_a_secret_in_a_spec_is_never_shown(form):
    assert "hunter2" not in everything_shown(form.format(SECRET))


@given(st.text(":/?#@=,&%. []-ab1", max_size=5), st.text(":/?#@=,&%. []-ab1", max_size=5))
def test_nor_is_a_password_with_any_punctuation(before, after):
    assert "hunter2" not in everything_shown(f"openai:m,base_url=http://user:{before}{SECRET}{after}@127.0.0.1:9/v1")


@pytest.mark.parametrize("text", ["hf_" + "aB3" * 11, "openai:sk-" + "aB3" * 11, "gpt2,revision=hf_" + "aB3" * 11])
def test_nor_is_a_key_pasted_for_a_name(text):
    assert "aB3" not in everything_shown(text)


@pytest.mark.parametrize(
    "text",
    [
        "Qwen/Qwen3-8B,dtype=bfloat16,revision=refs/pr/3,device_map=cuda:0,memory_mb=4096,trust_remote_code=true",
        "~/my models/run (2),adapter=org/lora,gains=out/gains.json,chat=false",
        "vllm:org/model,tensor_parallel_size=2,gpu_memory_utilization=0.9,max_model_len=-1,quantization=fp8",
        "openai:llama3.1:8b,base_url=http://localhost:11434/v1,api_key_env=MY_API_KEY,timeout=1200",
        "openai:ft:gpt-4o:org::id,base_url=https://host.example/openai/v1/?api-version=2024-10-21",
    ],
)
def test_an_ordinary_spec_is_shown_whole(text):
    assert str(Spec.parse(text)) == text and Spec.parse(text).is_whole


def test_a_folder_that_exists_may_have_any_name(here):
    (here / "lr=0.1, seed@2").mkdir()
    assert str(open_backend(Spec.parse("lr=0.1, seed@2")).spec) == "lr=0.1, seed@2"


def test_different_servers_get_different_names_and_a_new_password_the_same():
    def name(url):
        return str(Spec.parse(f"openai:m,base_url=https://{url}"))

    urls = ["a.example/v1", "b.example/v1", "a.example:81/v1", "a.example/blue/v1", "a.example/green/v1"]
    urls += ["a.example/v1?route=blue", "a.example/v1?route=green"]
    assert len(set(map(name, urls))) == len(urls)
    assert name("me:old@a.example/v1?key=old") == name("me:new@a.example/v1?key=new")


@pytest.mark.parametrize("form", [form for form in SPECS if not form.startswith(("user:", "https:"))])
def test_a_spec_with_something_hidden_is_never_run_from_its_shown_form(form):
    shown = str(Spec.parse(form.format(SECRET)))
    assert not Spec.parse(shown).is_whole
    with pytest.raises(IclError, match="Give the whole spec again"):
        load_model(shown)


@pytest.mark.parametrize("status", [200, 401, 500])
@pytest.mark.parametrize("login", ["", "someone:p%40ssw0rd@"])
def test_what_a_server_quotes_is_left_out(status, login, monkeypatch):
    key = "sk-live-0123456789abcdef"
    monkeypatch.setenv("OPENAI_API_KEY", key)

    def quoting(body, headers):
        sent = headers["Authorization"]
        decoded = base64.b64decode(sent.split()[1]).decode() if sent.startswith("Basic") else ""
        said = f"Denied {sent} {decoded} at {server.paths[-1]} for {key[:14]}... or sk-live-****cdef with {body}"
        return status, {"error": {"message": said}}

    with stub_server(quoting) as server, pytest.raises(IclError, match="Denied") as raised:
        url = server.url.replace("//", f"//{login}").replace("/v1", "/inThePath/v1?sig=inTheQuery")
        load_model(f'openai:m,base_url={url},max_retries=0,extra_body={{"pin": "inTheBody"}}').generate(["a"])
    basic = base64.b64encode(b"someone:p@ssw0rd").decode()[:12]
    for secret in ("sk-live", "cdef", "someone", "ssw0rd", basic, "inThe"):
        assert secret not in repr(raised.value) + repr(vars(raised.value))
    assert raised.value.__context__ is None


def test_a_study_does_not_show_its_judges_secret():
    spec = f"openai:m,base_url=http://127.0.0.1:9/v1?key={SECRET}"
    assert "hunter2" not in repr(load_study(load_model(spec), "operator", judge=spec))


def test_a_key_in_a_reply_is_left_out(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", SECRET)
    with stub_server(lambda body, headers: answering(f"Out of credit: {headers['Authorization']}")) as server:
        assert load_model(f"openai:m,base_url={server.url}").generate(["a"])[0].text == "Out of credit: Bearer …"


def test_an_address_or_key_from_the_environment_is_hidden_too(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://me:{SECRET}@127.0.0.1:9/{SECRET}/v1")
    assert "127.0.0.1:9" in everything_shown("openai:m") and "hunter2" not in everything_shown("openai:m")
    monkeypatch.setenv("OPENAI_API_KEY", f"{SECRET}\nmore")
    assert "no key has" in everything_shown("openai:m") and "hunter2" not in everything_shown("openai:m")
