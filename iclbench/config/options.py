"""The options, each of which is also an ini key."""

from typing import Literal, NamedTuple


class Option(NamedTuple):
    name: str
    kind: Literal["text", "path", "number", "list", "flag"]
    metavar: str
    help: str

    @property
    def key(self) -> str:
        return f"icl_{self.name}"

    @property
    def flag(self) -> str:
        return f"--icl-{self.name.replace('_', '-')}"


OPTIONS = (
    Option("model", "list", "SPEC", "[backend:]name[,key=value…]; backends: hf, vllm, openai (repeatable)"),
    Option("task", "list", "NAME_OR_FILE", "a built-in task, a data file or a task file (repeatable)"),
    Option("prompt", "path", "FILE", "your chat prompt, as JSON or YAML messages; the task is then its test data"),
    Option("examples", "path", "FILE", "your prompt's fixed examples; the task is then a file of test queries"),
    Option("select", "text", "HOW", "examples are random (the default), or similar: retrieved for each query"),
    Option("pool", "path", "FILE", "labelled rows to retrieve examples from; by default the task's other rows"),
    Option("retriever", "text", "NAME", "tfidf (the default), or a sentence-embedding model"),
    Option("neighbours", "path", "FILE", "the pool rows that your own retriever chose for each query"),
    Option("wrong_label", "text", "KIND", "a wrong retrieved example's label: confusable (the default) or random"),
    Option("wrong", "text", "1,2,4", "numbers of wrong examples, for the dose finding"),
    Option("noise", "text", "0.05,0.15", "shares of wrong labels in the pool, for the dose finding"),
    Option("input", "text", "COLUMN[,COLUMN…]", "the data file's columns that the model is shown"),
    Option("output", "text", "COLUMN", "the data file's column that holds the answer"),
    Option("preset", "text", "NAME", "quick (the default), full, gate or paper"),
    Option("queries", "number", "N", "ask this many queries of each task, in place of sampling until decided"),
    Option("cap_factor", "number", "N", "let samples grow N times as far as in the quick preset"),
    Option("shots", "list", "4,8", "numbers of demonstrations; the first is the main one"),
    Option("seed", "number", "N", "the seed of all draws"),
    Option("mode", "text", "MODE", "choice (score the candidates) or generate; by default the best that applies"),
    Option("scorer", "text", "NAME", "label, exact, number, json, contains, regex:PATTERN or FILE.py:FUNCTION"),
    Option("max_tokens", "number", "N", "the budget for a generated reply"),
    Option("judge", "text", "SPEC", "a model that judges generated replies"),
    Option("readout", "text", "NAME", "what the lens and attribution read: answer or rule-name"),
    Option("set", "list", "KEY=VALUE", "any other setting (repeatable)"),
    Option("out", "path", "DIR", "the run folder; by default a new one under reports/"),
    Option("compare", "path", "RUN", "gate against this baseline, whose settings become the defaults; or none"),
    Option("margin", "number", "X", "the drop in accuracy that the gate must rule out (0.03)"),
    Option("min_corrupted_accuracy", "number", "X", "fail below this accuracy with one wrong example"),
    Option("max_degradation", "number", "X", "fail if one wrong example costs more accuracy than this"),
    Option("strict", "flag", "", "fail claims that are not reproduced or inconclusive"),
    Option("cache", "path", "DIR", "where results are cached"),
    Option("no_cache", "flag", "", "neither read nor write the cache"),
    Option("resume", "flag", "", "reuse what a server answered in an unfinished run of this command"),
    Option("ray", "text", "ADDRESS", "run the models on this Ray cluster"),
    Option("replicas", "number", "N", "copies of each model on the Ray cluster"),
    Option("show", "flag", "", "print one clean and one corrupted request as they will be sent, and stop"),
    Option("plan", "flag", "", "show trials, tokens and memory, and load no weights"),
)
BY_NAME = {option.name: option for option in OPTIONS}
