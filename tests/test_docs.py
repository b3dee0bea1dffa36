"""Runs the commands and code in the docs, with scripted and tiny models in place of the real ones."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from commands import ROOT, pytest_here, run
from stub_server import answering, stub_server

import iclbench
from iclbench import mech
from iclbench.cli.main import main
from iclbench.models.backend import open_backend
from iclbench.models.spec import Spec
from iclbench.trials.settings import Settings

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WALK = ROOT / "docs/pull-requests.md"
INI = "[pytest]\nicl_model = scripted:last\nicl_queries = 24\nicl_set = findings=adoption\n"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def stand_in(word):
    option, _, spec = word.partition("=")
    if option not in ("--icl-model", "--icl-judge"):
        return word
    open_backend(Spec.parse(spec))
    return f"{option}=scripted:{'judge' if 'judge' in option else 'last'}"


@pytest.fixture
def checkout(here):
    for name in ("examples", "reports/gpt2", "reports/smollm2-135m"):
        shutil.copytree(ROOT / name, name, ignore=shutil.ignore_patterns("__pycache__", "figures"))
    Path("pytest.ini").write_text(INI)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "sh") and page != WALK], ids=lambda page: page.name
)
def test_commands(page, checkout, llama):
    lines = [shlex.split(line, comments=True) for block in blocks(page, "sh") for line in block.splitlines()]
    for words in dict.fromkeys(tuple(map(stand_in, words)) for words in lines):
        if words[0] == "make":
            assert re.search(rf"^{words[1]}:", (ROOT / "Makefile").read_text(), re.MULTILINE)
        elif words[:2] in (("iclbench", "audit"), ("iclbench", "repair")):
            more = ["--steps=1"] if words[1] == "repair" else ["--threshold=99"]
            assert main([*words[1:], f"--model={llama}", *more]) == 0
        elif words[0] == "iclbench" and words[1] != "run":
            assert main(list(words[1:])) == 0
        elif any(word.startswith("--icl-compare=reports/") for word in words):
            assert "Gate FAIL" in run("-c", "/dev/null", "--icl-model=scripted:tie", "-k", "nothing", words[-1], code=1)
        elif words[0] == "pytest":
            pytest_here(*words[1:])
        elif words[0] == "iclbench":
            too_large = any("--icl-ray" in word or "=paper" in word for word in words)
            run(*words[2:], *(["--icl-plan"] if too_large else []))
        else:
            assert words[:2] == ("pip", "install")


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "python") and page.name != "architecture.md"],
    ids=lambda page: page.name,
)
def test_python(page, checkout, llama, capsys):
    exec("\n".join(blocks(page, "python")).replace("HuggingFaceTB/SmolLM2-135M-Instruct", llama), {})
    assert capsys.readouterr().out


def test_from_a_prompt_file_to_a_comment(here, capsys):
    """The server takes a message's last word for its class, unless the system message tells it to say billing."""

    def answer(body, _headers):
        if "messages" not in body:
            return 404, {"error": "chat only"}
        system, query = body["messages"][0]["content"], body["messages"][-1]["content"]
        return answering("billing" if "When in doubt" in system else query.split()[-1])

    prompt = json.loads((ROOT / "examples/prompt.json").read_text())
    Path("prompt.json").write_text(json.dumps(prompt))
    labels = ["billing", "delivery", "account"] * 5
    Path("data.csv").write_text(
        "text,label\n" + "".join(f"{n} is on {label},{label}\n" for n, label in enumerate(labels))
    )
    with stub_server(answer) as server:
        text = "".join(blocks(WALK, "sh")).replace("$MODEL", f"openai:stub,base_url={server.url}")
        show, plan, baseline, candidate, comment = (shlex.split(line) for line in text.splitlines())
        assert '"role": "system"' in run(*show[2:])
        assert "billed prompt tokens" in run(*plan[2:])
        assert "With every example right, accuracy is 100.0%" in run(*baseline[2:])
        Path("prompt.json").write_text(json.dumps(prompt).replace("nothing else", "nothing else. When in doubt, guess"))
        assert "Gate FAIL" in run(*candidate[2:], code=1)
    assert main(comment[1:]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert "Gate FAIL" in lines[0]
    assert len(lines) <= 40
    assert any("system message" in line for line in lines)


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert [link for page, link in links if not (page.parent / link).exists()] == []


def test_the_reference_lists_just_the_public_names():
    first_cells = re.findall(r"^\| (`.*?`) \|", (ROOT / "docs/reference.md").read_text(), re.MULTILINE)
    listed = re.findall(r"(?:^|, )`(\w+)", "\n".join(first_cells), re.MULTILINE)
    assert sorted(listed) == sorted([*iclbench.__all__, *mech.__all__])


def test_every_setting_is_explained():
    own_option = {"preset", "models", "tasks", "examples", "prompt", "input", "output", "seed", "judge"}
    assert set(Settings.model_fields) - own_option <= set(
        re.findall(r"`(\w+)`", (ROOT / "docs/options.md").read_text())
    )
