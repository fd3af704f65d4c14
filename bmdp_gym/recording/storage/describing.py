"""What a dataset says of its environment: spaces that Minari can store, and a spec."""

import dataclasses
import inspect
import string
import sys
import warnings

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, WrapperSpec
from minari.serialization import deserialize_space, serialize_space

from bmdp_gym.simulation import step_limit
from bmdp_gym.support.spaces import holds_text
from bmdp_gym.support.specs import plain
from decoders.data.batches import Batch

# A space of text is wider than its data, so that recordings of one environment have one space.
TEXT_LENGTH = 512


def check_spaces(*spaces: gym.Space) -> None:
    """Refuse a space that Minari could not describe or read back."""
    for space in spaces:
        if isinstance(space, gym.spaces.Dict):
            for key in space:
                if not isinstance(key, str) or "/" in key or key in ("", "."):
                    raise ValueError(f"Minari cannot store a Dict space with the key {key!r}")
            check_spaces(*space.values())
        elif isinstance(space, gym.spaces.Tuple):
            check_spaces(*space)
        elif not holds_text(space):
            try:
                deserialize_space(serialize_space(space))
            except (NotImplementedError, TypeError):
                raise ValueError(f"Minari cannot store values of the space {space}") from None


def stored_space(space: gym.Space, values: Batch) -> gym.Space:
    """The space, with `Text` for any other space of strings, such as MiniGrid's missions."""
    if isinstance(space, gym.spaces.Dict):
        return gym.spaces.Dict([(key, stored_space(space[key], values[key])) for key in space])
    if isinstance(space, gym.spaces.Tuple):
        return gym.spaces.Tuple(map(stored_space, space, values))
    if isinstance(space, gym.spaces.Text) or not holds_text(space):
        return space
    texts = set(values)
    characters = "".join(sorted(set(string.printable).union(*texts)))
    return gym.spaces.Text(max(TEXT_LENGTH, *map(len, texts)), min_length=0, charset=characters)


def recorded_spec(env: gym.Env, horizon: int | None) -> EnvSpec | None:
    """The spec of an environment cut at `horizon`. Warns if it cannot rebuild the environment."""
    if (spec := env.spec) is None:
        return None
    if horizon is not None or spec.max_episode_steps is not None:
        spec = dataclasses.replace(spec, max_episode_steps=step_limit(env, horizon))
    wrappers = [dataclasses.replace(w, kwargs=plain(w.kwargs)) for w in spec.additional_wrappers]
    spec = dataclasses.replace(spec, kwargs=plain(spec.kwargs), additional_wrappers=tuple(wrappers))
    fault = next(filter(None, map(wrapper_fault, wrappers)), None)
    try:
        spec.to_json()
    except (TypeError, ValueError) as error:
        spec, fault = None, f"the environment's spec is not JSON: {error}"
    if fault:
        warnings.warn(f"recover_environment will not work, as {fault}", stacklevel=4)
    return spec


def wrapper_fault(wrapper: WrapperSpec) -> str | None:
    """Why another process could not make a wrapper from its spec."""
    name = f"the wrapper {wrapper.name}"
    if wrapper.kwargs is None:
        return f"{name} does not record its arguments with gymnasium.utils.RecordConstructorArgs"
    module, _, attribute = wrapper.entry_point.partition(":")
    maker = getattr(sys.modules.get(module), attribute, None)
    if maker is None or module == "__main__":
        return f"{name} cannot be imported: define it at the top level of a module"
    try:
        inspect.signature(maker).bind(env=None, **wrapper.kwargs)
    except TypeError as error:
        return f"{name} records other arguments than it takes ({error})"
    return None
