"""One run of the comparison: a method decodes a problem's log, and is scored on fresh episodes."""

import copy
import json
import pkgutil
import sys
import time
import warnings
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

import decoders
from bmdp_gym.agents import plan
from bmdp_gym.experiments.comparison.behaviour import returns_of
from bmdp_gym.experiments.comparison.problem import CONTROL, FRESH_STEPS, Problem, noise_seed
from bmdp_gym.experiments.comparison.scores import is_truthful, planning_success
from bmdp_gym.experiments.definition import Outcome, Row, Run, as_json
from bmdp_gym.experiments.isolation import TimeLimit
from bmdp_gym.model import BlockMDP
from bmdp_gym.simulation.rollouts import Rollouts
from decoders.support.checks import Unsuitable
from decoders.support.importing import import_named

REVISION = 1
MEASURES = [
    "accuracy",
    "adjusted_mutual_information",
    "states",
    "true_states",
    "return",
    "best_return",
    "planning_success",
    "seconds",
    "truthful",
]
FINISHED, FAILED, TIMED_OUT, NOT_RUN = "finished", "failed", "timed out", "not run"
TIME_LIMIT = 600
# The arguments of `decode` for each method with memory. Those that name a method are told S.
WITH_MEMORY: dict[str, dict[str, Any]] = {
    "auto-memory": {"memory": True},
    "stacked": {"method": "decoders.methods.baselines.remembering:stacked"},
    "baum-welch": {"method": "decoders.methods.baselines.remembering:baum_welch"},
}
FEWEST_EPISODES = 20  # for the return of a plan


@dataclass(frozen=True, eq=False)
class Instance:
    """What all the methods share of one problem and seed."""

    problem: Problem
    seed: int
    env: Any
    log: Rollouts

    @staticmethod
    @lru_cache(maxsize=1)
    def of(definition: str, seed: int) -> "Instance":
        problem = Problem(**json.loads(definition))
        log = problem.log(seed)
        if problem.score == "accuracy" and log.latent_states is None:
            raise ValueError(f'{problem.env} shows no true states, so it needs score="return"')
        return Instance(problem, seed, problem.make_env(seed, fresh=True), log)

    @property
    def model(self) -> BlockMDP | None:
        model = getattr(self.env.unwrapped, "model", None)
        return model if isinstance(model, BlockMDP) else None

    @property
    def has_rewards(self) -> bool:
        return self.model is None or bool(self.model.reward.any())

    @cached_property
    def fresh(self) -> Rollouts:
        return self.problem.fresh(self.seed)

    @cached_property
    def worst(self) -> Row:
        """What a failed run counts as. A score that does not apply is None."""
        row: Row = dict.fromkeys(MEASURES)
        if (states := self.log.latent_states) is not None:
            row |= {"accuracy": 0, "adjusted_mutual_information": 0}
            row["true_states"] = len(np.unique(states))
        if not self.has_rewards:
            return row | {"planning_success": 0}
        if self.model is not None:
            row["best_return"] = self.model.optimal_value(self.problem.horizon)
        return row | {"return": self.problem.worst_return}

    def scores(self, found: decoders.Abstraction) -> Row:
        row = {"states": found.n_states, "claimed_error": found.expected_error}
        row |= {"verdict": found.verdict and found.verdict.outcome}  # type: ignore[dict-item]
        if self.log.latent_states is not None:
            if found.has_memory:
                states = found.filter(self.problem.shown(self.fresh)).argmax(axis=1)
            else:
                states = found.predict(copy.copy(self.fresh.observations))
            labels = self.fresh.latent_states, states
            error = decoders.misclassification(*labels)
            row["accuracy"] = 1 - error
            row["adjusted_mutual_information"] = decoders.adjusted_mutual_information(*labels)
            row["truthful"] = int(is_truthful(found, error, exact=self.problem.is_exact(self.log)))
        seed, horizon = noise_seed(self.seed, CONTROL), self.problem.horizon
        if not self.has_rewards and found.has_memory:  # the planner is shown single observations
            return row | {"planning_success": None}
        if not self.has_rewards:
            return row | {"planning_success": planning_success(found, self.env, seed=seed)}
        with warnings.catch_warnings(action="ignore"):  # the return shows what they would say
            # A plan on the observations themselves would hide the faults of the states.
            policy = plan(self.log.episodes, found, horizon=horizon, by_observation=False)
        count = max(FRESH_STEPS // horizon, FEWEST_EPISODES)
        envs = self.problem.copies(count, self.seed, fresh=True)
        return row | {"return": returns_of(envs, policy.act, horizon, seed).mean()}


def attempt(methods: Mapping[str, Any], run: Run, time_limit: TimeLimit) -> Outcome:
    """A fault of the method is an outcome. A fault of the problem is raised."""
    setting = json.loads(run.setting)
    try:
        instance = Instance.of(as_json(setting["problem"]), run.repeat)
    except ModuleNotFoundError as error:
        return Outcome([dict.fromkeys(MEASURES) | {"status": NOT_RUN}], _described(error))
    n_states = instance.problem.n_states or instance.worst["true_states"]
    episodes = copy.deepcopy(instance.problem.shown(instance.log))  # a method may change its data
    row, seconds, start = instance.worst, None, time.perf_counter()
    try:
        with redirect_stdout(sys.stderr):
            method = methods[run.method]
            settings = WITH_MEMORY.get(run.method, {"method": method})
            function_of(settings.get("method", "auto"))  # so that importing it is not timed
            start = time.perf_counter()
            with time_limit(setting["time_limit"]):
                told = n_states if setting["told"] else None
                found = decoders.decode(episodes, told, seed=run.repeat, **settings)
            seconds = time.perf_counter() - start
            with time_limit(max(setting["time_limit"], TIME_LIMIT)):
                row = row | instance.scores(found) | {"seconds": seconds, "status": FINISHED}
        return Outcome(json.loads(as_json([row])))
    except (Unsuitable, ModuleNotFoundError) as error:
        return Outcome([instance.worst | {"status": NOT_RUN}], _described(error))
    except (Exception, SystemExit) as error:
        ending = {"seconds": seconds or time.perf_counter() - start, "status": FAILED}
        return Outcome([instance.worst | ending], _described(error))


def stopped(run: Run, reason: str, *, timed_out: bool) -> Outcome:
    """The outcome of a run whose worker did not live to report."""
    setting = json.loads(run.setting)
    worst = Instance.of(as_json(setting["problem"]), run.repeat).worst
    if timed_out:
        return Outcome([worst | {"seconds": setting["time_limit"], "status": TIMED_OUT}], reason)
    return Outcome([worst | {"status": FAILED}], reason)


def function_of(method: Any) -> Any:
    if not isinstance(method, str):
        return method
    built_in = decoders.METHODS.get(method)
    return pkgutil.resolve_name(built_in.function) if built_in else import_named(method, "method")


def _described(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())
