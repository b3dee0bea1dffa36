"""Runs the commands and code in the docs, with scripted and tiny models in place of the real ones."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from commands import ROOT, command

from iclbench.cli.main import main
from iclbench.models.backend import open_backend
from iclbench.models.spec import Spec
from iclbench.trials.settings import Settings

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
INI = "[pytest]\nicl_model = scripted:last\nicl_queries = 140\nicl_set = findings=adoption\n"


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


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh")], ids=lambda page: page.name)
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
            assert "Gate FAIL" in command(
                "iclbench", "run", "-c", "/dev/null", "--icl-model=scripted:tie", words[-1], code=1
            )
        elif words[0] in ("iclbench", "pytest"):
            command(*words, *["--icl-plan"] * any("--icl-ray" in word or "=paper" in word for word in words))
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


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert [link for page, link in links if not (page.parent / link).exists()] == []


def test_every_setting_is_explained():
    own_option = {"preset", "models", "tasks", "examples", "seed", "judge"}
    assert set(Settings.model_fields) - own_option <= set(
        re.findall(r"`(\w+)`", (ROOT / "docs/options.md").read_text())
    )
