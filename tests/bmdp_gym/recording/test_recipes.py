import pytest

import bmdp_gym
from bmdp_gym.recording.recipes import read_recipe, record_recipe
from bmdp_gym.recording.storage import read_rollouts
from tests.locations import ROOT

MINIMAL = 'dataset_id = "run-v0"\nenv = "TwoState"\nepisodes = 2\n'


@pytest.mark.parametrize("path", sorted(ROOT.glob("datasets/*.toml")), ids=lambda path: path.stem)
def test_each_standard_recipe_runs_and_has_a_card(path):
    recipe = read_recipe(path)
    if recipe["env"] == "MiniGrid":
        pytest.importorskip("minigrid")
    dataset = record_recipe(
        recipe | {"episodes": 5, "horizon": min(recipe.get("horizon", 100), 100)}
    )
    cards = (ROOT / "datasets" / "README.md").read_text(encoding="utf-8")
    assert len(dataset) == 5 and path.name in cards and dataset.id in cards


def test_a_corrupted_recipe_equals_recording_and_then_corrupting():
    recipe = read_recipe(ROOT / "datasets" / "two-state-corrupted-light.toml")
    clean = record_recipe(read_recipe(ROOT / "datasets" / "two-state-clean.toml"))
    expected = read_rollouts(bmdp_gym.corrupt(clean, "noisy-v0", **recipe["corrupt"]))
    made = read_rollouts(record_recipe(recipe))
    assert (made.observations == expected.observations).all()
    assert (made.actions == expected.actions).all() and made.touched.actions.sum() == 6 * 20


def test_a_recipe_of_format_1_still_runs():
    dataset = record_recipe(read_recipe(ROOT / "tests" / "fixtures" / "recipe-format-1.toml"))
    assert (dataset.total_steps, dataset.observation_space.n) == (12, 12)
    assert read_rollouts(dataset).touched.actions.sum() == 3


def test_a_recipe_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "r.toml").write_text(MINIMAL, encoding="utf-8-sig", newline="\r\n")
    assert read_recipe(tmp_path / "r.toml") == {
        "dataset_id": "run-v0",
        "env": "TwoState",
        "episodes": 2,
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("episodes = ", "not a valid recipe"),
        ('env = "TwoState"', "needs dataset_id, episodes"),
        (MINIMAL + "sede = 1", "unknown key 'sede'"),
        (MINIMAL + 'seed = "1"', "seed must be a whole number"),
        (MINIMAL + "format = 2", "format 2"),
        (MINIMAL + "[corrupt]\ncontext = 0.1", "corrupt.context"),
        (MINIMAL + "[corrupt]\ncontexts = 10", "from 0 to 1"),
        (MINIMAL + "[keywords]\nseed = 1", "no keyword 'seed'"),
        (MINIMAL + "horizon = 5\n[keywords]\nemission = [1]", "emission must be one of"),
        (MINIMAL.replace("TwoState", "tripwire:Env-v0"), "may not name a module"),
        ("a = " + "[" * 5000, "not a valid recipe"),
        (MINIMAL + "[corrupt]\nattack = 'hubs'", "not a valid recipe: an attack needs a budget"),
        (MINIMAL + "horizon = " + "9" * 400, "more than 64 bits"),
        (MINIMAL + "[keywords]\nepsilon = [" + "9" * 400 + "]", "more than 64 bits"),
        (MINIMAL.replace("TwoState", r"a\nb"), "on one line"),
        (MINIMAL.replace("TwoState", "FrozenLake-v1").replace("2", "2" * 18), "GB free"),
        ("a." * 100_000 + "a = 1", "more than 32 parts"),
        ("[" + r""""\"" . '.'.""" * 100_000 + "a]", "more than 32 parts"),
        (" " * (10**7 + 1), "too large"),
    ],
    ids=range(19),
)
def test_bad_recipes_are_refused(text, message, tmp_path):
    (tmp_path / "r.toml").write_text(text)
    with pytest.raises(ValueError, match=message):
        record_recipe(read_recipe(tmp_path / "r.toml"))
