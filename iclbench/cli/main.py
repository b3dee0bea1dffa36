"""Parses the command line. Each command's module is imported only when it runs, so that help is instant."""

import argparse
import io
import os
import sys
from importlib import import_module

from ..config.options import BY_NAME
from ..errors import IclError
from .run import add_options

DEFAULT_MODEL = "the quick preset's"


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="iclbench", description="What one wrong few-shot example costs a language model."
    )
    top.add_argument("--version", action="store_true", help="show the version")
    commands = top.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, text: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=text, description=f"{text[0].upper()}{text[1:]}.", allow_abbrev=False)

    run = command("run", "run the benchmarks, and write a report")
    run.epilog = "Anything else goes to pytest: -k adoption, -m icl_behaviour, -n 2, --junitxml=FILE."
    add_options(run)

    report = command("report", "render a run again, or set several side by side")
    report.add_argument("runs", nargs="+", metavar="RUN")
    report.add_argument("--table", metavar="NAME", help="print this table; `list` names them all")
    report.add_argument("--format", choices=("markdown", "csv", "latex"), help="how to print it")

    compare = command("compare", "the release gate, on two stored runs")
    compare.add_argument("baseline", metavar="BASELINE")
    compare.add_argument("candidate", metavar="RUN")
    compare.add_argument("--margin", "--icl-margin", metavar="X", help=BY_NAME["margin"].help)
    compare.add_argument("--markdown", action="store_true", help="print Markdown, as for a CI job's summary")

    audit = command("audit", "find the wrong ones among few-shot examples, or in a pool")
    audit.add_argument("examples", metavar="FILE", help="a data file, a prompt file or a task file")
    for option in (BY_NAME["input"], BY_NAME["output"]):
        audit.add_argument(f"--{option.name}", option.flag, metavar=option.metavar, help=option.help)
    audit.add_argument("--trusted", "--calibrate", metavar="FILE", help="correct rows of the same kind, as evidence")
    audit.add_argument("--fix", metavar="FILE", help="write a corrected copy to this new file")
    audit.add_argument("--threshold", type=float, metavar="NATS", help="flag examples with more suspicion than this")
    audit.add_argument("--format", choices=("markdown", "csv"), help="how to print the table")
    audit.add_argument("--pool", action="store_true", help="use a classifier and no model, as for over 2,000 rows")
    audit.add_argument("--retriever", "--icl-retriever", metavar="NAME", help="a pool's embedding model, if not tfidf")
    audit.add_argument("--mode", "--icl-mode", choices=("choice", "generate"), help="score answers, or read replies")
    audit.add_argument("--scorer", "--icl-scorer", choices=("exact", "json"), help="json: answers are whole objects")
    audit.add_argument("--no-cache", "--icl-no-cache", action="store_true", help=BY_NAME["no_cache"].help)

    repair = command("repair", "learn head gains that resist a wrong example, or clean a pool")
    repair.add_argument("--task", "--icl-task", action="append", metavar="NAME_OR_FILE", help=BY_NAME["task"].help)
    for name in ("input", "output", "prompt", "examples", "pool", "retriever"):
        option = BY_NAME[name]
        repair.add_argument(f"--{name}", option.flag, metavar=option.metavar, help=option.help)
    repair.add_argument(
        "--clean", metavar="FILE", help="learn no gains, and write the pool with suspects corrected or removed"
    )
    repair.add_argument("--out", default="gains.json", metavar="FILE", help="where to save the gains (%(default)s)")
    repair.add_argument("--export", metavar="DIR", help="also save an ordinary checkpoint with the gains folded in")
    repair.add_argument("--steps", dest="repair_steps", metavar="N", help="training steps")
    repair.add_argument("--shots", "--icl-shots", metavar="N", help="demonstrations in a prompt")
    repair.add_argument("--seed", "--icl-seed", metavar="N", help=BY_NAME["seed"].help)
    for with_model in (audit, repair):
        with_model.add_argument(
            "--model", "--icl-model", metavar="SPEC", help=f"as for run; by default {DEFAULT_MODEL}"
        )

    cache = command("cache", "show the cache's size, or clear it")
    cache.add_argument("--clear", action="store_true", help="delete every cached result")
    cache.add_argument("--dir", "--icl-cache", metavar="DIR", help="a cache other than the default")
    return top


def main(words: list[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():  # Windows would pick a code page
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    top = parser()
    arguments, rest = top.parse_known_args(words)
    if arguments.version:
        print("iclbench", import_module("importlib.metadata").version("iclbench"))
        return 0
    if not arguments.command or (rest and arguments.command != "run"):
        top.error(f"unrecognized arguments: {' '.join(rest)}" if rest else "name a command, such as run")
    arguments.rest = rest
    try:
        return import_module(f".{arguments.command}", __package__).main(arguments) or 0
    except IclError as error:
        print(f"iclbench: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as in `iclbench report RUN --table claims | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 141
