"""cleanlab's scores and flags for each labelling of a pool, from out-of-fold logistic regression."""

import json
import sys
from pathlib import Path

import numpy as np
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

path = Path(sys.argv[1])
job = json.loads(path.read_text())
features = sparse.load_npz(job["features"])
labels = np.unique(job["labels"], return_inverse=True)[1]

variants = {}
for strength in job["strengths"]:
    probabilities = cross_val_predict(LogisticRegression(C=strength), features, labels, cv=5, method="predict_proba")
    flags = find_label_issues(labels, probabilities, n_jobs=1)
    for method in ("self_confidence", "normalized_margin", "confidence_weighted_entropy"):
        quality = get_label_quality_scores(labels, probabilities, method=method)
        variants[f"C={strength}, {method}"] = {"suspicion": (-quality).tolist(), "flags": flags.tolist()}
path.write_text(json.dumps(variants))
