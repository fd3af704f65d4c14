import os
import re

from PIL import Image

from bmdp_gym import cli


def test_the_demo_decodes_plans_and_leaves_only_its_picture(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    store = os.environ["MINARI_DATASETS_PATH"]
    (tmp_path / "bmdp-demo.png").write_text("from an earlier run")
    assert cli.main(["demo"]) == 0

    output = capsys.readouterr().out
    assert "Decoded 6 states" in output
    assert int(re.findall(r"([\d,]+) of the 1,200", output)[0].replace(",", "")) > 1_150
    uniform, raw, decoded, best = map(float, re.findall(r"^  \D+([\d.]+)$", output, re.M))
    assert uniform < raw < decoded <= best
    assert decoded - uniform > 0.95 * (best - uniform)
    assert Image.open("bmdp-demo.png").width > 1000
    assert [path.name for path in tmp_path.iterdir()] == ["bmdp-demo.png"]
    assert os.environ["MINARI_DATASETS_PATH"] == store


def test_a_bad_path_is_refused_at_once(tmp_path, capsys):
    assert cli.main(["demo", "--out", str(tmp_path / "missing" / "demo.png")]) == 1
    assert cli.main(["demo", "--out", str(tmp_path / "notes.txt")]) == 1
    assert re.search("no folder.*must end in", capsys.readouterr().err, re.S)
