"""How often `mech.audit`, with its defaults, finds one wrong example and leaves clean sets alone.

    python perf/audit_rates.py MODEL SOURCE [--sets 40] [--size 12] [--classes 3,4] [--skip ROWS] [--trusted FILE]

SOURCE is a data file or a built-in task. Each set is audited clean, and with one answer made wrong: another of the
set's labels, another row's open answer, or a task's wrong rule. Results are cached, so a stopped run goes on.
"""

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path
from random import Random

import numpy as np
from sklearn.metrics import roc_auc_score

from iclbench import Model, Trial, load_model, load_task
from iclbench.data.columns import Wanted
from iclbench.data.examples import examples_from
from iclbench.data.tables import read_table
from iclbench.mech.auditing import are_labels, audit
from iclbench.mech.auditing.verdicts import CANT_TELL, OK, SUSPECT, Pairs
from iclbench.models.cache import default_folder

HEADER = """\
| Data | Sets | Ranked first | Flagged | Called ok | Clean sets flagged | Right examples left open | AUROC |
|---|---|---|---|---|---|---|---|"""


@dataclass(frozen=True)
class Case:
    clean: Pairs
    place: int
    wrong_answer: str

    @property
    def corrupted(self) -> Pairs:
        examples = list(self.clean)
        examples[self.place] = (examples[self.place][0], self.wrong_answer)
        return examples


def read_pairs(path: Path) -> list[tuple[str, str]]:
    wanted = Wanted(scorer="exact")
    examples = examples_from(read_table(path, wanted.names), wanted)
    return list(zip(examples.inputs, examples.answers, strict=True))


def label_case(rows: Pairs, size: int, class_count: int, random: Random) -> Case:
    labels = sorted({answer for _, answer in rows})
    labels = random.sample(labels, min(class_count, len(labels)))
    clean = []
    for label in labels:
        clean += random.sample([row for row in rows if row[1] == label], size // len(labels))
    random.shuffle(clean)
    place = random.randrange(len(clean))
    return Case(clean, place, random.choice([label for label in labels if label != clean[place][1]]))


def open_case(rows: Pairs, size: int, random: Random) -> Case:
    *clean, (_, other_answer) = random.sample(rows, size + 1)
    return Case(clean, random.randrange(size), other_answer)


def cases(arguments: argparse.Namespace) -> list[Case]:
    randoms = [Random(f"0 {arguments.first + number}") for number in range(arguments.sets)]
    if not Path(arguments.source).suffix:
        task, drawn = load_task(arguments.source), []
        for random in randoms:
            episode = task.draw(random.randrange(len(task.queries)), arguments.size, seed=random.randrange(10**6))
            place = random.randrange(arguments.size)
            drawn.append(Case(Trial(episode).shown, place, episode.demos[place].wrong))
        return drawn
    rows = read_pairs(Path(arguments.source))[arguments.skip :]
    if not are_labels([answer for _, answer in rows]):
        return [open_case(rows, arguments.size, random) for random in randoms]
    counts = [int(count) for count in arguments.classes.split(",")]
    return [label_case(rows, arguments.size, counts[n % len(counts)], random) for n, random in enumerate(randoms)]


def rates(model: Model, drawn: list[Case], trusted: Pairs, mode: str | None) -> list[str]:
    first, statuses, false_alarms, left_open, suspicions, is_wrong = [], [], [], [], [], []
    for number, case in enumerate(drawn, 1):
        clean, corrupted = (audit(model, shown, trusted=trusted, mode=mode) for shown in (case.clean, case.corrupted))
        suspicion = corrupted.suspicion.sort_index().fillna(-1e9)  # what can't be checked comes last
        first.append(suspicion[case.place] > suspicion.drop(case.place).max())
        statuses.append(corrupted.status[case.place])
        false_alarms.append((clean.status == SUSPECT).any())
        left_open += (clean.status == CANT_TELL).tolist()
        suspicions += suspicion.tolist()
        is_wrong += (suspicion.index == case.place).tolist()
        progress = f"wrong example {suspicion[case.place]:.1f}, highest in the clean set {clean.suspicion.max():.1f}"
        print(f"{number}: {progress}, first {first[-1]}", file=sys.stderr, flush=True)
    counts = (len(drawn), sum(first), statuses.count(SUSPECT), statuses.count(OK), sum(false_alarms))
    return [*map(str, counts), f"{np.mean(left_open):.0%}", f"{roc_auc_score(is_wrong, suspicions):.3f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("source")
    parser.add_argument("--sets", type=int, default=40)
    parser.add_argument("--size", type=int, default=12, help="examples in a set")
    parser.add_argument("--classes", default="3,4", help="in a set, each count in turn")
    parser.add_argument("--skip", type=int, default=0, help="rows at the start of the file that are not used")
    parser.add_argument("--trusted", type=Path)
    parser.add_argument("--mode", choices=("choice", "generate"))
    parser.add_argument(
        "--first", type=int, default=5, help="the first set's number, which seeds it; 0 to 4 were tried"
    )
    arguments = parser.parse_args()

    model = load_model(arguments.model, default_folder())
    trusted = read_pairs(arguments.trusted) if arguments.trusted else []
    cells = rates(model, cases(arguments), trusted, arguments.mode)
    print(HEADER)
    print(f"| {Path(arguments.source).stem} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
