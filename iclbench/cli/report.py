"""`iclbench report`."""

from argparse import Namespace

from ..errors import IclError
from ..reports.blocks import markdown, plain
from ..reports.export import formatted
from ..reports.leaderboard import all_tables, leaderboard
from ..runs.run import load_run


def main(arguments: Namespace) -> None:
    runs = [load_run(folder) for folder in arguments.runs]
    if arguments.table or arguments.format in ("csv", "latex"):
        tables, name = all_tables(runs), arguments.table or "leaderboard"
        if name == "list":
            print("\n".join(tables))
        elif name in tables:
            print(formatted(tables[name], arguments.format), end="")
        else:
            raise IclError(f"There is no table {name!r}. Choose from: {', '.join(tables)}.")
    elif len(runs) > 1 or arguments.format:
        print((markdown if arguments.format else plain)(leaderboard(runs)))
    else:
        from ..reports.render import render

        print(f"Report: {render(runs[0])} (and report.html)")
