"""The options, each of which is also an ini key. Importing this loads nothing heavy."""

from typing import Any, NamedTuple


class Option(NamedTuple):
    name: str
    kind: Any  # its type in an ini file
    value: str
    help: str

    @property
    def key(self) -> str:
        return f"icl_{self.name}"

    @property
    def flag(self) -> str:
        return f"--icl-{self.name.replace('_', '-')}"


OPTIONS = (
    Option("model", "linelist", "SPEC", "[backend:]name[,key=value…]; backends: hf, vllm, openai (repeatable)"),
    Option("task", "linelist", "NAME_OR_FILE", "a built-in task, a data file or a task file (repeatable)"),
    Option("examples", "string", "FILE", "your prompt's fixed examples; the task is then a file of test queries"),
    Option("prompt", "string", "FILE", "your chat prompt, as JSON or YAML messages; the task is then its test data"),
    Option("input", "string", "COLUMN[,COLUMN…]", "the data file's columns that the model is shown"),
    Option("output", "string", "COLUMN", "the data file's column that holds the answer"),
    Option("preset", "string", "NAME", "quick (the default), gate or paper"),
    Option("queries", "int", "N", "queries for each task"),
    Option("shots", "linelist", "4,8", "numbers of demonstrations; the first is the main one"),
    Option("seed", "int", "N", "the seed of all draws"),
    Option("mode", "string", "MODE", "choice (score the candidates) or generate (reason, then answer)"),
    Option("scorer", "string", "NAME", "label, exact, number, json, contains, regex:PATTERN or FILE.py:FUNCTION"),
    Option("max_tokens", "int", "N", "the budget for a generated reply"),
    Option("judge", "string", "SPEC", "a model that judges generated replies"),
    Option("readout", "string", "NAME", "what the lens and attribution read: answer or rule-name"),
    Option("set", "linelist", "KEY=VALUE", "any other setting (repeatable)"),
    Option("out", "string", "DIR", "the run folder; by default a new one under reports/"),
    Option("compare", "string", "RUN", "gate against this baseline, whose settings become the defaults"),
    Option("margin", "float", "X", "the drop in accuracy that the gate must rule out, such as 0.03"),
    Option("min_corrupted_accuracy", "float", "X", "fail below this accuracy with one wrong example"),
    Option("max_degradation", "float", "X", "fail if one wrong example costs more accuracy than this"),
    Option("strict", "bool", "", "fail claims that are not reproduced or inconclusive"),
    Option("cache", "string", "DIR", "where results are cached"),
    Option("no_cache", "bool", "", "neither read nor write the cache"),
    Option("ray", "string", "ADDRESS", "run the models on this Ray cluster"),
    Option("replicas", "int", "N", "copies of each model on the Ray cluster"),
    Option("plan", "bool", "", "show trials, tokens and memory, and load no weights"),
)
BY_NAME = {option.name: option for option in OPTIONS}
MARKERS = (
    "icl_behaviour: a finding that needs only a model's answers",
    "icl_mechanism: a finding about a model's internals; a preset may run it on fewer tasks",
    "icl_once(name): runs once for each model, on material of its own with this name",
    "icl_gate: a comparison with a baseline, or an absolute limit",
)
