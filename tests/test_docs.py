"""Run the examples of the README and the manual."""

import re
import shlex

import pytest

from bmdp_gym.cli import main
from tests.locations import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
WALK_THROUGHS = "events.md", "sensors.md"


def examples(page, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda p: p.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for example in examples(page):
        exec(compile(example, page.name, "exec"), namespace)
    if page.name in WALK_THROUGHS:  # their command reads the file that their Python wrote
        (command,) = examples(page, "sh")
        arguments = shlex.split(command.replace("\\\n", ""))[1:]
        assert main(arguments) == 0
        assert (tmp_path / arguments[-1]).stat().st_size


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CHANGELOG.md", ROOT / "datasets/README.md"], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8"))
    for name, anchor in links:
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_every_experiment_is_described(capsys):
    assert main(["experiment"]) == 0
    names = re.findall(r"^(\S+):", capsys.readouterr().out, re.M)
    page = (ROOT / "docs/experiments.md").read_text(encoding="utf-8")
    assert names
    assert [name for name in names if f"| `{name}` |" not in page] == []
