"""List the public interface. To add to the list: python -m tests.public_names > tests/public.txt"""

import dataclasses
import importlib
import inspect

import gymnasium as gym
import typer

from bmdp_gym.cli import _application

PACKAGES = [
    *("decoders", "decoders.report", "bmdp_gym", "bmdp_gym.agents", "bmdp_gym.theory"),
    *("bmdp_gym.experiments", "bmdp_gym.envs", "bmdp_gym.emissions"),
]
OTHERS = {
    "decoders.low_rank": ["learn_features"],
    "bmdp_gym.corruption": ["corrupt_rollouts"],
    "bmdp_gym.envs.lqr": ["LQREnv"],
    "bmdp_gym.wrappers": ["BlockObservation", "DecodeObservation"],
}


def parameters(function):
    """Such as `source n_states= * method= **options`, where = marks a default."""
    words = []
    for p in inspect.signature(function).parameters.values():
        if p.kind is p.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        stars = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "")
        words.append(stars + p.name + "=" * (p.default is not p.empty))
    return " ".join(word for word in words if word != "self")


def is_ours(thing):
    return getattr(thing, "__module__", "").partition(".")[0] in ("bmdp_gym", "decoders")


def entries(name, thing):
    if not inspect.isclass(thing):
        yield name, parameters(thing) if inspect.isroutine(thing) else ""
        return
    yield name, parameters(thing.__init__) if is_ours(thing.__init__) else ""
    members = {key for base in thing.__mro__ if is_ours(base) for key in vars(base)}
    fields = (
        {f.name for f in dataclasses.fields(thing)} if dataclasses.is_dataclass(thing) else set()
    )
    for member in sorted(members | fields):
        if not member.startswith("_"):
            value = None if member in fields else getattr(thing, member, None)
            yield (
                f"{name}.{member}",
                parameters(value) if inspect.ismethod(value) or inspect.isfunction(value) else "",
            )


def interface():
    """Each public name, with its parameters or flags."""
    found = {}
    for module in [*PACKAGES, *OTHERS]:
        imported = importlib.import_module(module)
        for name in OTHERS.get(module) or imported.__all__:
            found.update(entries(f"{module}.{name}", getattr(imported, name)))
    for name, command in typer.main.get_command(_application()).commands.items():
        flags = [
            flag for p in command.params for flag in p.opts + p.secondary_opts if flag[0] == "-"
        ]
        found[f"bmdp {name}"] = " ".join(["*", *(f"{flag}=" for flag in sorted(flags))])
    return found | {name: "" for name in gym.registry if name.startswith("bmdp_gym/")}


if __name__ == "__main__":
    print("\n".join(f"{name}: {words}".strip() for name, words in sorted(interface().items())))
