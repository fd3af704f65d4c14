"""One run of the comparison: a method decodes a problem's log, and is scored on fresh episodes."""

import copy
import json
import pickle
import pkgutil
import random
import time
from functools import lru_cache
from typing import Any

import numpy as np

import decoders
from bmdp_gym.experiments.comparison.instances import MEASURES, Instance
from bmdp_gym.experiments.definition import Outcome, Run, as_json
from bmdp_gym.experiments.isolation import Guard, described
from decoders.support.checks import Unsuitable
from decoders.support.importing import import_named

REVISION = 2
FINISHED, FAILED, TIMED_OUT, NOT_RUN = "finished", "failed", "timed out", "not run"
TIME_LIMIT = 600
# The arguments of `decode` for each method with memory. Those that name a method are told S.
WITH_MEMORY: dict[str, dict[str, Any]] = {
    "auto-memory": {"memory": True},
    "stacked": {"method": "decoders.methods.baselines.remembering:stacked"},
    "baum-welch": {"method": "decoders.methods.baselines.remembering:baum_welch"},
}


def attempt(problem: bytes, method: bytes, run: Run, guard: Guard) -> Outcome:
    """A fault of the method is an outcome. A fault of the problem is raised.

    Both come pickled, so that each run gets them anew, and only its sandbox needs their modules.
    """
    setting, given = json.loads(run.setting), pickle.loads(method)
    if isinstance(given, str) and ":" in given:
        function_of(given)  # it is no fault of the method if a worker cannot find it
    settings = WITH_MEMORY.get(given if isinstance(given, str) else "", {"method": given})
    try:
        instance = _instance(problem, run.repeat)
    except ModuleNotFoundError as error:
        return Outcome([dict.fromkeys(MEASURES) | {"status": NOT_RUN}], described(error))
    worst, limit = instance.worst, setting["time_limit"]
    seconds, start = None, time.perf_counter()
    try:
        guard(max(limit, TIME_LIMIT), worst)
        function_of(settings.get("method", "auto"))  # so that importing it is not timed
        told = instance.n_states if setting["told"] else None
        episodes = copy.deepcopy(instance.log)  # a method may change its data
        _seed_globally(run.repeat)
        guard(limit, worst)
        start = time.perf_counter()
        found = decoders.decode(episodes, told, seed=run.repeat, **settings)
        seconds = time.perf_counter() - start
        guard(max(limit, TIME_LIMIT), worst)
        ending = {"seconds": seconds, "status": FINISHED, "told_states": told}
        ending["told_by_auto"] = bool(told) and not (
            instance.problem.n_states or worst["true_states"]
        )
        return Outcome(json.loads(as_json([worst | instance.scores(found) | ending])))
    except (Unsuitable, ModuleNotFoundError) as error:
        return Outcome([worst | {"status": NOT_RUN}], described(error))
    except (Exception, SystemExit) as error:
        ending = {"seconds": seconds or time.perf_counter() - start, "status": FAILED}
        return Outcome([worst | ending], described(error))


def function_of(method: Any) -> Any:
    if not isinstance(method, str):
        return method
    built_in = decoders.METHODS.get(method)
    return pkgutil.resolve_name(built_in.function) if built_in else import_named(method, "method")


@lru_cache(maxsize=1)
def _instance(pickled: bytes, seed: int) -> Instance:
    _seed_globally(seed)
    return Instance.of(pickle.loads(pickled), seed)


def _seed_globally(seed: int) -> None:
    """For users' code that draws from the global generators, whatever ran here before it."""
    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002
