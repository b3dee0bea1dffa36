"""The pool audit against cleanlab, and how its time and memory grow.

    python perf/audit_pool.py peers FILE [confusable|random]
    python perf/audit_pool.py scale FILE

FILE is a table of labelled rows, of which 15% are made wrong. cleanlab runs in the peers' environment.
"""

import csv
import os
import sys
import tempfile
from pathlib import Path
from random import Random

import numpy as np
from audit_rates import read_pairs
from harness import peer
from scipy import sparse
from sklearn.metrics import roc_auc_score

from iclbench.mech import audit_pool
from iclbench.mech.auditing.verdicts import SUSPECT, Pairs
from iclbench.retrieval.pool import Pool

NOISE, SEED = 0.15, 0
STRENGTHS = [1, 10]  # scikit-learn's default, and one that suits TF-IDF better
SIZES = (10_000, 100_000)


def against_cleanlab(pairs: Pairs, kind: str = "confusable") -> None:
    clean = Pool.of(*zip(*pairs, strict=True))
    noisy = clean.with_noise(NOISE, SEED, kind)
    is_wrong = np.isin(range(len(noisy)), list(noisy.planted))

    def print_row(name: str, suspicion: list[float], flags: list[bool]) -> None:
        auroc, flagged = roc_auc_score(is_wrong, suspicion), np.array(flags)
        caught = f"{flagged[is_wrong].sum():,} of {is_wrong.sum():,}"
        print(f"| {name} | {auroc:.3f} | {caught} | {flagged[~is_wrong].sum():,} |")

    print("| Method | AUROC | Wrong rows flagged | Right rows flagged |\n|---|---|---|---|")
    table = audit_pool(noisy).sort_index()
    print_row("iclbench", table.suspicion.fillna(-1e9).tolist(), (table.status == SUSPECT).tolist())
    with tempfile.TemporaryDirectory() as folder:
        features = Path(folder) / "features.npz"
        sparse.save_npz(features, noisy.vectors)
        variants = peer("cleanlab_scores", features=str(features), labels=noisy.labels, strengths=STRENGTHS)
    best = max(variants, key=lambda name: roc_auc_score(is_wrong, variants[name]["suspicion"]))
    print_row(f"cleanlab, best of {len(variants)} ({best})", **variants[best])
    print(f"\nWith no errors planted, iclbench flags {(audit_pool(clean).status == SUSPECT).sum():,} rows.")


def grown(pairs: Pairs, size: int) -> Pool:
    """Each row joins halves of two texts of one class, and a word of a vocabulary that grows with the pool."""
    random = Random(SEED)
    by_label: dict[str, list[list[str]]] = {}
    for text, label in pairs:
        by_label.setdefault(label, []).append(text.split())
    texts, labels = [], []
    for _, label in random.choices(pairs, k=size):
        first, second = random.choices(by_label[label], k=2)
        words = [*first[: len(first) // 2], *second[len(second) // 2 :], f"ref{random.randrange(size // 2)}"]
        texts.append(" ".join(words))
        labels.append(label)
    return Pool.of(texts, labels).with_noise(NOISE, SEED)


def scale(pairs: Pairs) -> None:
    """The whole command, from starting Python to the corrected copy."""
    print("| Rows | CPU seconds | Peak memory |\n|---|---|---|")
    for size in SIZES:
        pool = grown(pairs, size)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "pool.csv"
            with path.open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows([("text", "label"), *zip(pool.texts, pool.labels, strict=True)])
            command = str(Path(sys.executable).with_name("iclbench"))
            words = [command, "audit", str(path), f"--fix={folder}/fixed.csv"]
            silence = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
            _, _, usage = os.wait4(os.posix_spawn(command, words, os.environ, file_actions=silence), 0)
            if not (Path(folder) / "fixed.csv").exists():
                sys.exit("The audit failed.")
        print(f"| {size:,} | {usage.ru_utime + usage.ru_stime:.1f} | {usage.ru_maxrss / 2**20:.2f} GiB |", flush=True)


if __name__ == "__main__":
    job, source, *rest = sys.argv[1:]
    if job == "peers":
        against_cleanlab(read_pairs(Path(source)), *rest)
    else:
        scale(read_pairs(Path(source)))
