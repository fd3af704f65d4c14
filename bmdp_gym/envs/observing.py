"""The last step of every environment's builder: hide the latent model behind an emission."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bmdp_gym.emissions import KINDS, keywords_of_kind, make_emission
from bmdp_gym.emissions.aliased import Aliased
from bmdp_gym.model import BlockMDP
from bmdp_gym.support import checks


def instance_rng(instance_seed: int) -> np.random.Generator:
    return np.random.default_rng(checks.whole_number("instance_seed", instance_seed, least=0))


def observed(
    model: BlockMDP,
    instance_seed: int,
    options: Mapping[str, Any],
    *,
    codes: np.ndarray | None = None,
    emission: str = "contexts",
    **defaults: Any,
) -> BlockMDP:
    """Apply the user's emission keywords, over those `defaults` that suit the chosen emission."""
    options = dict(options)
    kind = checks.one_of("emission", options.pop("emission", emission), KINDS)
    suitable = {name: defaults[name] for name in keywords_of_kind(kind) if name in defaults}
    return model.observed_through(
        make_emission(
            kind,
            suitable | options,
            layout=model.layout,
            terminal=model.terminal,
            instance_seed=instance_seed,
            codes=codes,
            transition=model.transition,
        )
    )


def observed_alike(
    model: BlockMDP, looks: np.ndarray, instance_seed: int, options: Mapping[str, Any]
) -> BlockMDP:
    """As `observed`, but states with the same number in `looks` share their observations."""
    distinct = np.unique(looks, return_index=True)[1]
    moves = model.transition[distinct] @ np.eye(len(distinct))[looks]
    seeming = observed(BlockMDP(moves, terminal=model.terminal[distinct]), instance_seed, options)
    return model.observed_through(Aliased(seeming.emission, looks))
