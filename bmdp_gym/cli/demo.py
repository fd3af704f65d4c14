"""`bmdp demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from decoders.support.files import check_writable


def command(
    out: Annotated[Path, Option(metavar="FILE", help="The picture.")] = Path("bmdp-demo.png"),
    seed: Annotated[int, Option(min=0, help="The seed of the episodes.")] = 0,
) -> None:
    """Record episodes, decode their states, plan, and draw a picture."""
    from bmdp_gym.experiments import demo

    if check_writable(out).suffix.lower() not in (".png", ".pdf", ".svg"):
        raise ValueError(f"cannot write {out}: the picture must end in .png, .pdf or .svg")
    found = demo.run(seed)
    demo.draw(found, out)

    episodes, abstraction, model = found.episodes, found.abstraction, found.model
    print(
        f"Recorded {episodes.n_episodes:,} random episodes ({episodes.n_steps:,} steps) as a "
        f"temporary Minari dataset.\nThey show {len(abstraction.visits):,} distinct observations, "
        f"which hide {model.n_states} states.\n"
    )
    print(f"Decoded {abstraction.n_states} states, without being told how many.")
    print(
        f"{found.n_right:,} of the {model.n_contexts:,} possible observations are in the right one."
    )
    print(f"{abstraction.verdict}\n")
    print("The exact return of each policy:")
    for name, value in found.values.items():
        print(f"  {name:<26}{value:6.2f}")
    print(f"\nWrote {out}. Next, try `bmdp envs`, or `bmdp decode` on a log of your own.")
