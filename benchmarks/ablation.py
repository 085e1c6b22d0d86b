"""Switch each rule of the learner off in turn, on the panel and on streams.

Each figure is the held-out error without the rule over that with all of them, as a geometric
mean over five seeds, and over OMP and ORMP. Above 1, the rule helps on that set. The first
column changes only the random state, and so shows the noise. The sets "lasso" and "weak lasso"
are ``DictionaryLearning`` on 600 patches, with an ``alpha`` of 0.1 and 0.01. Their figure is
the training objective, and their small ``tol`` brings plain passes. The "resumed" sets are
streams that are pickled without their rows: 20,000 patches after a quarter and after three
quarters, and the peaks after a third.
"""

import argparse
import pickle
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from joblib import Parallel, delayed
from machine import N_THREADS
from pages import rst_table
from panel import FIVE_SEEDS, LEARNING_PANEL, STREAMS, Dataset

from dictsel import DictionaryLearning, ReplacementOMPDictionary
from dictsel._fit import config
from dictsel._learning import annealing, start
from dictsel._learning.annealing import Annealing
from dictsel._learning.objective import Objective
from dictsel._learning.settings import SETTINGS
from dictsel._learning.step import Step, Trainer

ALPHAS = {"lasso": 0.1, "weak lasso": 0.01}
PICKLED_AT = {"resumed early": 5000, "resumed late": 15_000, "resumed peaks": 500}
SETS = (
    LEARNING_PANEL
    | STREAMS
    | dict.fromkeys(ALPHAS, LEARNING_PANEL["patches"])
    | dict.fromkeys(["resumed early", "resumed late"], LEARNING_PANEL["standard"])
    | {"resumed peaks": LEARNING_PANEL["peaks"]}
)
STREAM_BATCH = 100
SLOW = ("activations", "activations-1024", "more words", "tf-idf", "long")


def changed(**changes: float) -> Any:
    """Give the learner other settings."""
    settings = replace(SETTINGS, **changes)
    return patch.object(config, "SETTINGS", settings)


def _omp_alone(objective: Objective, n_atoms: int) -> list[int]:
    return [objective.turns[0].method(objective.problem, n_atoms)]


def _cold(trainer: Trainer, *arguments: Any, plan: Any = Trainer.plan) -> list[Step]:
    trainer.heat = 0
    return plan(trainer, *arguments)


def _by_age_alone(
    trainer: Trainer, *arguments: Any, plan: Any = Trainer.plan
) -> list[Step]:
    return [step._replace(pace=0) for step in plan(trainer, *arguments)]


SWITCHES: dict[str, Callable[[], Any]] = {
    "(noise)": nullcontext,
    "renewal": partial(changed, spare_share=0),
    "new seeds": partial(changed, least_news=0),
    "by norm": partial(changed, even_share=1e9),
    "ORMP": partial(patch.object, Objective, "pursuits", _omp_alone),
    "stretch": partial(changed, stretch=1),
    "settling": partial(changed, settling=1e9, lasso_settling=1e9),
    "average": partial(changed, averaged=1e9),
    "heat": partial(patch.object, Trainer, "plan", _cold),
    "pace": partial(patch.object, Trainer, "plan", _by_age_alone),
    "rest": partial(patch.object, Annealing, "is_rested", lambda _: True),
    "slowing": partial(changed, most_slowing=1),
    "trust": partial(patch.object, Trainer, "expect", lambda *_: None),
    "lasting": partial(changed, scarce_rows=0),
    "caution": partial(changed, ample_rows=1e-9),
    "firm": partial(changed, firm_weight=1e9),
    "deflation": partial(
        patch.object, start, "deflated", lambda rows, _: (rows[:0], rows)
    ),
    "restarts": partial(changed, low_rank=0),
    "reviews": partial(changed, review_rows=0),
    "plain": partial(patch.object, annealing, "n_plain_passes", lambda _: 0),
    "relearning": partial(changed, young_share=2),
    "anchors": partial(changed, past_share=0),
}


def errors(name: str, seed: int) -> list[float]:
    """Give the error with every rule, and then under each switch."""
    data, found = SETS[name](seed), []
    for i, switch in enumerate([nullcontext, *SWITCHES.values()]):
        with switch():
            found.append(_error(name, data, seed + len(FIVE_SEEDS) * (i == 1)))
    return found


def _error(name: str, data: Dataset, seed: int) -> float:
    if name in ALPHAS:
        model = DictionaryLearning(data.k, alpha=ALPHAS[name], random_state=seed)
        return model.fit(data.X[:600]).error_[-1]
    atoms = _learnt(name, data, seed)
    omp, ormp = (data.error(atoms, algorithm=a, n_jobs=1) for a in ("omp", "ormp"))
    return np.sqrt(omp * ormp)


def _learnt(name: str, data: Dataset, seed: int) -> Any:
    signs = {"positive_code": data.positive, "positive_dict": data.positive}
    model = ReplacementOMPDictionary(
        data.k, n_nonzero_coefs=data.s, random_state=seed, **signs
    )
    if name not in (*STREAMS, *PICKLED_AT):
        return model.fit(data.X).components_
    for first in range(0, len(data.X), STREAM_BATCH):
        if first == PICKLED_AT.get(name):
            model = pickle.loads(pickle.dumps(model))
        model.partial_fit(data.X[first : first + STREAM_BATCH])
    return model.components_


def main() -> None:
    """Print a row for each set, and a column for each rule."""
    names = [name for name in SETS if name not in SLOW]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sets", nargs="*", help=f"default: {', '.join(names)}. Also {', '.join(SLOW)}"
    )
    parser.add_argument(
        "--output", type=Path, metavar="FILE", help="also write the table"
    )
    options, table = parser.parse_args(), [["Set", *SWITCHES]]
    print(f"{'':<16}" + "".join(f"{name[:8]:>9}" for name in SWITCHES))
    for name in options.sets or names:
        found = Parallel(N_THREADS)(delayed(errors)(name, seed) for seed in FIVE_SEEDS)
        means = np.log(found).mean(axis=0)
        table.append(
            [name, *(f"{ratio:.3f}" for ratio in np.exp(means[1:] - means[0]))]
        )
        print(
            f"{name:<16}" + "".join(f"{cell:>9}" for cell in table[-1][1:]), flush=True
        )
    if options.output:
        options.output.write_text(f"{__doc__}\n{rst_table(table)}")


if __name__ == "__main__":
    main()
