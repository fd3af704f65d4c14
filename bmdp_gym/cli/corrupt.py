"""`bmdp corrupt`."""

from typing import Annotated

import typer

from bmdp_gym.cli import options
from bmdp_gym.recording import corrupt


def command(
    dataset_id: Annotated[str, typer.Argument(metavar="DATASET_ID", help="It is never changed.")],
    new_id: Annotated[str, typer.Argument(metavar="NEW_ID", help="The id of the corrupted copy.")],
    episodes: Annotated[float, typer.Option(help="The share of episodes to corrupt, δ1.")] = 1.0,
    contexts: Annotated[
        float, typer.Option(help="The share of their observations to replace, δ2.")
    ] = 0.0,
    actions: Annotated[
        float, typer.Option(help="The share of their actions to replace, δ3.")
    ] = 0.0,
    seed: Annotated[int, typer.Option(help="Fixes what is replaced, and by what.")] = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Copy a dataset, replacing some observations and actions at random."""
    dataset = corrupt(
        dataset_id,
        new_id,
        episodes=episodes,
        contexts=contexts,
        actions=actions,
        seed=seed,
        overwrite=overwrite,
    )
    note = dataset.storage.metadata["bmdp_gym"]["corruptions"][-1]
    print(options.describe_dataset(dataset))
    print(
        f"{note['touched_observations']:,} observations and {note['touched_actions']:,} actions "
        f"are corrupted, in {len(note['touched_episodes']):,} episodes"
    )
