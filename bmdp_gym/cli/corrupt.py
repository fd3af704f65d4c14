"""`bmdp corrupt`."""

from typing import Annotated

import typer

from bmdp_gym.cli import options
from bmdp_gym.corruption.adversaries import ADVERSARIES
from bmdp_gym.recording.datasets import corrupt


def command(
    dataset_id: Annotated[str, typer.Argument(metavar="DATASET_ID", help="It is never changed.")],
    new_id: Annotated[str, typer.Argument(metavar="NEW_ID", help="The id of the corrupted copy.")],
    episodes: Annotated[float, typer.Option(help="The share of episodes to corrupt.")] = 1.0,
    contexts: Annotated[
        float, typer.Option(help="The share of their observations to replace.")
    ] = 0.0,
    actions: Annotated[float, typer.Option(help="The share of their actions to replace.")] = 0.0,
    rewards: Annotated[float, typer.Option(help="The share of their rewards to replace.")] = 0.0,
    attack: Annotated[
        str | None,
        typer.Option(metavar="NAME", help=f"An adversary instead: {', '.join(ADVERSARIES)}."),
    ] = None,
    budget: Annotated[
        float | None, typer.Option(help="The share of all observations that it may rewrite.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Fixes what is replaced, and by what.")] = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Copy a dataset, and corrupt it at random or by an adversary."""
    dataset = corrupt(
        dataset_id,
        new_id,
        episodes=episodes,
        contexts=contexts,
        actions=actions,
        rewards=rewards,
        attack=attack,
        budget=budget,
        seed=seed,
        overwrite=overwrite,
    )
    note = dataset.storage.metadata["bmdp_gym"]["corruptions"][-1]
    print(options.describe_dataset(dataset))
    *first, last = (
        f"{note[f'touched_{kind}']:,} {kind}"
        for kind in ("observations", "actions", "rewards")
        if f"touched_{kind}" in note
    )
    n_episodes = len(note["touched_episodes"])
    print(f"{', '.join(first)} and {last} are corrupted, in {n_episodes:,} episodes")
