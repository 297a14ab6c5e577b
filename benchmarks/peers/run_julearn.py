"""Nested cross-validation in julearn: confound removal, z-scores and a tuned logistic regression.

Arguments: a table of features, confounds and `is_case`, the repetitions, and the processors.
"""

import json
import sys

import pandas as pd
from julearn import run_cross_validation
from julearn.pipeline import PipelineCreator
from sklearn.model_selection import RepeatedStratifiedKFold

table, repeats, n_cpus = pd.read_csv(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
kinds = {kind: [name for name in table if name.startswith(kind)] for kind in ("feature", "confound")}
steps = PipelineCreator(problem_type="classification", apply_to="feature")
steps.add("confound_removal", confounds="confound")
steps.add("zscore")
steps.add("logit", C=[0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 1], class_weight="balanced", max_iter=1000)
scores = run_cross_validation(
    X=[*kinds["feature"], *kinds["confound"]],
    y="is_case",
    data=table,
    X_types=kinds,
    model=steps,
    cv=RepeatedStratifiedKFold(n_splits=5, n_repeats=repeats, random_state=0),
    scoring="roc_auc",
    search_params={"scoring": "roc_auc", "cv": 5},
    n_jobs=n_cpus,
)
print(json.dumps({"auc": scores["test_score"].mean()}))
