import os
import shutil
import sys

import pytest

from decoders.support.files import WRITING, replacing


def save(path, text):
    with replacing(path) as temporary:
        temporary.write_text(text)


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    save(path := tmp_path / "kept.csv", "old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as temporary:
        assert temporary.suffix == ".csv"
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


@pytest.mark.skipif(sys.platform == "win32", reason="it has no locks that tell of a writer's end")
def test_a_save_clears_away_killed_saves_but_not_running_ones(tmp_path):
    with replacing(tmp_path / "slow") as temporary:
        temporary.write_text("whole")
        shutil.copytree(temporary.parent, tmp_path / f"{WRITING}killed")  # all but the held lock
        save(tmp_path / "quick", "")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["quick", "slow"]
    assert (tmp_path / "slow").read_text() == "whole"


def test_the_save_of_another_machine_is_left_for_a_day(tmp_path):
    (foreign := tmp_path / f"{WRITING}foreign").mkdir()
    (foreign / "lock-another-machine").touch()
    save(tmp_path / "file", "")
    assert foreign.exists()
    os.utime(foreign, (0, 0))
    save(tmp_path / "file", "")
    assert not foreign.exists()
