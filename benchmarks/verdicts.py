"""How often the verdict is right.

The problems of `bmdp compare` that have true states, at a quarter of their steps, all, and twice
as many. Answers are `decode`'s own, or given maps: the true states as they are, merged, split at
random, or partly shuffled. Wrong means an error over 0.2, and 0.15 over the claim. Right means
under 0.05, on an exact block MDP. The rival only asks whether the states beat one state.
"""

import time
from collections import Counter
from typing import NamedTuple

import numpy as np

import decoders
from benchmarks.harness import Row
from bmdp_gym.experiments import PROBLEMS
from decoders.data.vocabulary import Vocabulary
from decoders.support.parallel import map_in_order

BUDGETS = (0.25, 1, 2)
NAMES = [
    *("two-state", "zipf", "sticky", "corrupted", "many-states", "loud", "flipping", "greedy-log"),
    *("multi-maze", "periodic-cart", "t-maze", "tangled", "video", "door-key", "four-rooms"),
]


class Answer(NamedTuple):
    case: str
    error: float
    claim: float
    is_exact: bool
    verdict: decoders.Verdict
    checking_share: float | None = None


class Lookup:
    """A state map that knows the log's own observations, and no others."""

    def __init__(self, vocabulary: Vocabulary, labels: np.ndarray) -> None:
        self.vocabulary = vocabulary
        self.labels = np.unique(labels, return_inverse=True)[1]
        self.n_states = int(self.labels.max()) + 1

    def predict(self, observations: object) -> np.ndarray:
        return self.labels[self.vocabulary.lookup(observations)]


def given_maps(name: str, budget: float, seed: int) -> list[Answer]:
    problem, rng = PROBLEMS[name], np.random.default_rng(seed)
    log = problem.log(seed, int(budget * problem.steps))
    vocabulary, codes = Vocabulary.encode(log.observations)
    truth = np.zeros(len(vocabulary), np.int64)
    if problem.corrupt:
        truth = log.emission.decoding[vocabulary.values]
    else:
        truth[codes] = log.latent_states
    coin = rng.random(len(truth))
    maps = {
        "true": truth,
        "merged": rng.permutation(truth.max() + 1)[truth] // 2,
        "split": 2 * truth + (coin < 0.5),
        "shuffled": np.where(coin < 0.3, rng.permutation(truth), truth),
    }
    answers = []
    for kind, labels in maps.items():
        verdict = decoders.assess(problem.shown(log), Lookup(vocabulary, labels)).verdict
        error = decoders.misclassification(truth[codes], labels[codes])
        answers.append(Answer(f"{name} ×{budget} {kind}", error, 0, problem.is_exact(log), verdict))
    return answers


def decoded(name: str, budget: float, seed: int) -> list[Answer]:
    problem = PROBLEMS[name]
    log, fresh = problem.log(seed, int(budget * problem.steps)), problem.fresh(seed)
    episodes, start = problem.shown(log), time.process_time()
    found = decoders.decode(episodes, seed=seed)
    middle = time.process_time()
    decoders.assess(episodes, found)
    checking = time.process_time() - middle
    error = decoders.misclassification(fresh.latent_states, found.predict(fresh.observations))
    share, case = checking / (middle - start), f"{name} ×{budget} auto"
    return [Answer(case, error, found.expected_error, problem.is_exact(log), found.verdict, share)]


def answers_to(task: tuple[str, float, int]) -> list[Answer]:
    return given_maps(*task) + decoded(*task)


def listed(faults: list[Answer], total: int) -> str:
    cases = Counter(answer.case for answer in faults)
    return f"{len(faults)} of {total}" + (f" ({', '.join(cases)})" if cases else "")


def run():
    tasks = [(name, budget, 300 + k) for name in NAMES for k, budget in enumerate(BUDGETS)]
    answers = [answer for some in map_in_order(answers_to, tasks) for answer in some]
    for whose, is_own in ("Of `decode`'s own", True), ("Of given maps", False):
        some = [a for a in answers if (a.checking_share is not None) == is_own]
        wrong = [a for a in some if a.error > max(0.2, a.claim + 0.15)]
        right = [a for a in some if a.error < 0.05 and a.is_exact]
        beat_one_state = sum(a.verdict.outcome in ("helps", "doubtful") for a in wrong)
        missed = listed([a for a in wrong if a.verdict.helps], len(wrong))
        yield Row(f'{whose}: wrong, but "helps"', missed, f"{beat_one_state} without the checks")
        doubted = [a for a in right if a.verdict.outcome in ("doubtful", "table is better")]
        yield Row(f"{whose}: right, but doubted", listed(doubted, len(right)))
    shares = [a.checking_share for a in answers if a.checking_share is not None]
    measured = f"median {np.median(shares):.0%}, most {max(shares):.0%}"
    yield Row("Time of `assess`, as a share of that of `decode`", measured)
