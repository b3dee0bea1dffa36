"""How a backend is found, and what the base class refuses on its behalf."""

import json
import sys

import pytest

from iclbench import IclError, load_model
from iclbench.errors import NotApplicable
from iclbench.models import backends
from iclbench.models.requests import Generate, HeadMask, Inspect, Prompt, Score

RAW, CHAT = Prompt.of("1 ? 2 ="), Prompt.of("1 ? 2 =", chat=True)
ECHO = """
from iclbench.models.backend import Backend, Supports
from iclbench.models.requests import Generate, Generation

class Echo(Backend):
    supports = Supports(requests=(Generate,))

    def compute(self, batch):
        return [Generation(request.prompt.text[: request.max_tokens], False) for request in batch]

BACKEND = Echo
"""


@pytest.fixture
def echo(tmp_path, monkeypatch):
    (tmp_path / "echo.py").write_text(ECHO)
    (tmp_path / "unrelated.py").write_text("raise SystemExit('Only the backend that is named may be imported.')")
    monkeypatch.setattr(backends, "__path__", [*backends.__path__, str(tmp_path)])
    yield load_model("echo:any")
    del sys.modules["iclbench.models.backends.echo"]


def test_a_backend_is_one_new_file(echo):
    assert echo.generate(["abc"])[0].text == "abc"
    assert not echo.backend.can_score(chat=False)
    with pytest.raises(IclError, match="can't score answers"):
        echo.score([("a", "b")])


def test_a_module_of_shared_code_is_no_backend():
    with pytest.raises(
        IclError, match=r"Unknown backend 'local'\. Choose from: hf, openai, router, scripted, vllm, voter\."
    ):
        load_model("local:gpt2")


@pytest.mark.parametrize(
    ("unsupported", "error", "message"),
    [
        (Score(RAW, (" 3",), HeadMask.of(["L0H0"])), NotApplicable, "internals"),
        (Generate(RAW, 3, mask=HeadMask.of(["L0H0"])), NotApplicable, "internals"),
        (Inspect(RAW, (), ("residual",)), NotApplicable, "internals"),
        (Score(CHAT, ("3",), ends_turn=True), IclError, "chat messages"),
        (Generate(CHAT, 3, fields='{"response_format": {}, "temperature": 0.7}'), IclError, "format, temperature"),
    ],
)
def test_what_is_not_declared_is_refused(unsupported, error, message):
    with pytest.raises(error, match=message):
        load_model("scripted:majority").run([unsupported])


def test_every_backend_takes_a_token_limit_and_greedy_decoding(echo):
    fields = json.dumps({"model": "other", "stream": True, "temperature": 0, "max_completion_tokens": 3})
    assert echo.run([Generate(RAW, 100, fields=fields)])[0].text == "1 ?"
