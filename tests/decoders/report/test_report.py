import base64
import dataclasses
import io
import json
import os
import re
import shutil
import subprocess
import tracemalloc
from html import unescape
from html.parser import HTMLParser

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial import Delaunay

from decoders import Counts, Episodes, Verdict
from decoders.data.log import Log
from decoders.data.windows import windowed
from decoders.encoders.base import Encoder
from decoders.encoders.table import ContextTable
from decoders.methods.fit import Fit
from decoders.report import write_report
from decoders.report.matrices import Axis
from decoders.report.observations import show_all, show_windows
from tests.decoders.worlds import roll_out, without_last

CHROMIUM = shutil.which("chromium")
HOSTILE = [
    "<script>alert(1)</script>",
    '"><img src=x>',
    r"$\frac{$",
    "&lt;",
    "</style>",
    "a\u202eb",
]


class Page(HTMLParser):
    """The text of each section, and every element."""

    def __init__(self, html):
        super().__init__()
        self.words, self.elements, self.section = {}, [], "top"
        self.feed(html)
        self.text = {section: " ".join(words) for section, words in self.words.items()}

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs) | {"section": self.section}))
        self.section = dict(attrs).get("id", self.section)

    def handle_data(self, data):
        self.words.setdefault(self.section, []).append(data)

    def images(self, section):
        sources = [a["src"] for t, a in self.elements if t == "img" and a["section"] == section]
        files = [io.BytesIO(base64.b64decode(source.partition(",")[2])) for source in sources]
        return [np.asarray(Image.open(file).convert("L"), float) for file in files]


def cycle(n_states=3, n_contexts=30, n_actions=2, steps=3_000):
    """Context x is in state x mod S, and action a moves a + 1 states on."""
    rng = np.random.default_rng(0)
    actions = rng.integers(n_actions, size=(10, steps // 10))
    states = np.cumsum(np.pad(actions + 1, ((0, 0), (1, 0))), axis=1) % n_states
    contexts = states + n_states * rng.integers(n_contexts // n_states, size=states.shape)
    return Episodes.from_arrays(contexts, actions, rewards=states[:, :-1] / 4)


def truth(episodes, n_states, names=None, **findings):
    """The right abstraction of a cycle, and its episodes with `names(contexts)` as observations."""
    ids = episodes.observations
    episodes = dataclasses.replace(episodes, observations=names(ids) if names else ids)
    counts = Counts.from_episodes(episodes)
    posterior = np.zeros((counts.n_contexts, n_states), np.float32)
    posterior[counts.contexts.lookup(episodes.observations), ids % n_states] = 1
    found = Fit(ContextTable.of(counts, posterior)).abstraction(Log(episodes), "two-phase")
    return dataclasses.replace(found, **findings), episodes


@pytest.fixture
def report(tmp_path):
    def write(abstraction, data, **options):
        write_report(abstraction, data, tmp_path / "report.html", **options)
        return Page((tmp_path / "report.html").read_text(encoding="utf-8"))

    return write


def test_every_finding_is_on_the_page(report):
    verdict = Verdict("helps", -2.25, -3.5, -2.75, held_out=600)
    abstraction, episodes = truth(
        cycle(),
        3,
        verdict=verdict,
        expected_error=0.012,
        state_evidence={1: 0.0, 2: 700.0, 3: 2500.0, 4: 2460.0},
        episode_reliability=np.array([1, 1, 0.25, 1, 1, 1, 1, 0.02, 1, 0.6]),
    )
    abstraction.encoder.posterior[4] = 0.1, 0.55, 0.35
    named = dataclasses.replace(
        episodes, names=np.array([f"run-{k}" for k in range(10)], dtype=object)
    )
    text = report(abstraction, named).text
    assert re.search(r"episodes 10 transitions 3,000 expected error 1\.2%", text["top"])
    assert str(verdict) in text["verdict"]
    assert "Distrusted episodes are left out" in text["transitions"]
    assert "This abstraction -2.250 +1.250" in text["verdict"]
    assert "4 55.0%" in text["states"]
    assert "reward 0 · 1.00 · 0 1 · · 1.00 0.25" in text["transitions"]
    assert "3 2,500.0 best 4 2,460.0 -40.0" in text["evidence"]
    assert re.findall(r"run-\d \S+", text["episodes"]) == ["run-7 2.0%", "run-2 25.0%"]


def test_a_method_without_findings_claims_none(report):
    abstraction, episodes = truth(cycle(), 3)
    page = report(abstraction, episodes)
    assert "There is no verdict" in page.text["verdict"]
    assert "Least seen" in page.text["states"]
    assert "not judged" in page.text["episodes"]
    assert "expected error" not in page.text["top"]
    counted = report(abstraction, Counts.from_episodes(episodes))
    assert counted.text == {name: text for name, text in page.text.items() if name != "time"}
    assert np.array_equal(counted.images("counts"), page.images("counts"))


def tips(page):
    """The step, state, probability and reward that each bar of the strips tells."""
    return re.findall(r"step (\d+): state (\d+), (\S+%)(?:, reward (\S+))?", page.text["time"])


def test_strips_show_the_smoothed_states_and_the_rewards_of_a_few_episodes(report):
    abstraction, episodes = truth(
        cycle(steps=200), 3, episode_reliability=1.0 * (np.arange(10) > 0)
    )
    episodes = dataclasses.replace(episodes, rewards=np.repeat(-np.arange(10), 20) * 1.0)
    page = report(abstraction, episodes)
    shown = re.findall(r"Episode +(\d) 20 steps; return (-?\d+)(; distrusted)?", page.text["time"])
    assert (len(shown), shown[0], shown[-1]) == (5, ("9", "-180", ""), ("0", "0", "; distrusted"))
    step, state, _, reward = zip(*tips(page)[:21], strict=True)
    assert list(map(int, step)) == list(range(21))
    assert list(map(int, state)) == (episodes.observations[-21:] % 3).tolist()
    assert reward == ("-9",) * 20 + ("",)
    assert sum(attributes.get("class") == "loss" for _, attributes in page.elements) == 4 * 20


def test_one_long_episode_goes_on_through_the_strips_and_doubts_show(report):
    ids = np.random.default_rng(0).integers(2, size=(1, 2_000))
    abstraction, episodes = truth(Episodes.from_arrays(ids), 2)
    abstraction.encoder.posterior[1] = 0.25, 0.75
    page = report(abstraction, without_last(episodes))
    assert [int(tip[0]) for tip in tips(page)] == list(range(500))
    veils = [float(a["height"]) for _, a in page.elements if a.get("class") == "veil"]
    assert len(veils) == ids[0, 1:500].sum()  # the start is certain
    assert np.mean(veils) == pytest.approx(36 / 4, abs=1)


def test_long_lived_groups_are_listed_and_drawn_apart(report):
    rooms = np.kron(0.98 * np.eye(2) + 0.01, np.full((3, 3), 1 / 3))
    states = roll_out(rooms[:, None], 1, 20, 200).states
    abstraction, episodes = truth(Episodes.from_arrays(states), 6)
    page = report(abstraction, episodes)
    assert f"1 {abstraction.timescales[0]:.1f} 2 " in page.text["timescales"]
    groups = re.findall(r"[AB] \S+% (\S+) (\d)\s+(\d)\s+(\d)", page.text["timescales"])
    assert ["".join(group[1:]) for group in groups] == ["012", "345"]
    assert [float(group[0]) for group in groups] == pytest.approx([100, 100], rel=0.4)
    drawn = [(tag, a) for tag, a in page.elements if a["section"] == "graph"]
    nodes = [(int(a["x"]), int(a["y"])) for tag, a in drawn if tag == "text"][2:]
    hulls = [re.findall(r"(\d+),(\d+)", a["points"]) for _, a in drawn if "opacity" in a]
    inside = [Delaunay(np.array(hull, int)).find_simplex(nodes) >= 0 for hull in hulls]
    assert np.array_equal(inside, np.eye(2).repeat(3, axis=1))
    assert "Group" not in report(*truth(cycle(), 3)).text["timescales"]


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((8, 9, 2), 2), ((8, 9, 4), 2), ((4, 8, 9), 0), ((7, 7, 20), 2), ((4, 8, 9, 3), 0)],
)
def test_a_picture_shows_every_channel_however_faint(shape, axis):
    batch = np.zeros((shape[axis] + 1, *shape))
    for channel in range(shape[axis]):
        np.moveaxis(batch[channel], axis, 0)[channel] = 10.0**channel
    *lit, dark = Page("".join(show_all(batch))).images("top")
    changed = np.array(lit) - dark == 255
    assert changed.sum(axis=(1, 2)).tolist() == [49 if 7 in shape else 72] * shape[axis]
    assert changed.sum(axis=0).max() == 1


def test_a_window_reads_in_the_order_of_time():
    windows = windowed(Episodes.from_arrays([list("abc")]), np.array([1, 0]), 3).observations
    shown = show_windows(windows, np.array(["up", "down"], object))
    assert [re.sub("<.*?>", "", one) for one in shown] == ["a", "a down→ b", "a down→ b up→ c"]


def block_brightness(picture):
    """The means of 3 × 3 blocks, away from their edges."""
    thirds = [slice(40, 150), slice(200, 310), slice(360, 470)]
    return np.array([[picture[rows, columns].mean() for columns in thirds] for rows in thirds])


def dark_blocks(picture):
    return (block_brightness(picture) < 200).tolist()


def test_sorting_shows_blocks_without_a_dense_matrix(report):
    abstraction, episodes = truth(cycle(n_contexts=60_000, steps=200_000), 3)
    tracemalloc.start()
    before, after, *_ = report(abstraction, episodes).images("counts")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert dark_blocks(after) == [[0, 1, 0], [0, 0, 1], [1, 0, 0]]
    assert np.ptp(block_brightness(before)) < 10
    assert peak < 100e6


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(1, 99)), min_size=1), st.integers(1, 9))
def test_bins_follow_the_order_and_never_straddle_states(items, bins):
    states, visits = np.array(items).T
    axis = Axis.sorted_by(states, visits, bins, pixels=50)
    assert len(set(zip(axis.bin, states, strict=True))) == len(axis.share) <= bins + 3
    assert np.all(np.diff(states[axis.shown]) >= 0)
    np.testing.assert_allclose(axis.share, np.bincount(axis.bin, visits) / visits.sum())


@pytest.mark.parametrize(("n_states", "n_actions"), [(1, 1), (300, 2), (3, 400), (200, 100)])
def test_any_number_of_states_and_actions(report, tmp_path, n_states, n_actions):
    page = report(*truth(cycle(n_states, 2 * n_states, n_actions, steps=20_000), n_states))
    rows = [tag for tag, attributes in page.elements if attributes["section"] == "states"]
    assert rows.count("td") == 5 * n_states
    shown = [attributes["section"] for tag, attributes in page.elements if tag == "figure"]
    left_out = re.findall(r"The (\d+) rarest", page.text["transitions"]) or [0]
    assert shown.count("transitions") + int(left_out[0]) == n_actions
    assert (tmp_path / "report.html").stat().st_size < 2e6


def hostile_report(report):
    words = np.array(HOSTILE, dtype=object)
    episodes = cycle(3, 6)
    episodes = dataclasses.replace(episodes, actions=words[episodes.actions])

    def names(ids):
        return {HOSTILE[0]: words[ids], "parts": (ids % 2, np.eye(36)[ids].reshape(-1, 6, 6))}

    return report(*truth(episodes, 3, names), title="</title><b>log")


def test_text_stays_text(report):
    page = hostile_report(report)
    assert all(word in page.text["states"] for word in [*HOSTILE[:-1], r"a\u202eb"])
    assert HOSTILE[1] in page.text["transitions"]
    assert not {tag for tag, _ in page.elements} & {"script", "b"}
    assert all(a["src"].startswith("data:") for tag, a in page.elements if tag == "img")
    assert [image.shape for image in page.images("states")] == [(6, 6)] * 6


class Brightness(Encoder):
    """A classifier of observations that never repeat: the state is their rounded mean."""

    n_states, unseen, to_tree = 3, None, None

    def predict_proba(self, observations):
        means = observations.reshape(len(observations), -1).mean(axis=1)
        odds = np.exp(-10 * (means[:, None] - np.arange(3)) ** 2)
        return odds / odds.sum(axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("shape", "picture"),
    [((40,), (1, 40)), ((8, 9), (8, 9)), ((3, 8, 9), (8, 9)), ((8, 9, 1), (8, 9))],
)
def test_observations_that_never_repeat(report, shape, picture):
    abstraction, episodes = truth(cycle(), 3)
    noise = np.random.default_rng(0).normal(0, 0.3, (len(episodes.observations), *shape))
    episodes = dataclasses.replace(episodes, observations=(noise.T + episodes.observations % 3).T)
    page = report(dataclasses.replace(abstraction, encoder=Brightness()), episodes)
    assert {image.shape for image in page.images("states")} == {picture}
    assert dark_blocks(page.images("counts")[1]) == [[0, 1, 0], [0, 0, 1], [1, 0, 0]]


def test_sure_observations_leave_no_empty_column(report):
    abstraction, episodes = truth(cycle(), 3)
    episodes = dataclasses.replace(episodes, observations=episodes.observations[:, None] % 3 * 1.0)
    text = report(dataclasses.replace(abstraction, encoder=Brightness()), episodes).text
    assert "least certain" not in text["states"].lower()


def test_a_report_reads_any_source(report, tmp_path):
    abstraction, _ = truth(cycle(), 3)
    (tmp_path / "log.csv").write_text("page\n0\n1\n2\n0\n")
    text = report(abstraction, tmp_path / "log.csv", observation="page").text
    assert "episodes 1 transitions 3" in text["top"]


def test_bad_input_leaves_the_old_report(tmp_path):
    abstraction, episodes = truth(cycle(), 3)
    (tmp_path / "report.html").write_text("old")
    with pytest.raises(FileNotFoundError, match="no file, folder or Minari dataset"):
        write_report(abstraction, "log.csv", tmp_path / "report.html")
    with pytest.raises(FileNotFoundError, match="no folder"):
        write_report(abstraction, episodes, tmp_path / "missing" / "report.html")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


# The report runs no scripts, so a page around it takes the measurements.
PROBE = """<iframe src="report.html" width="420" onload="
    const page = this.contentDocument, root = page.documentElement;
    document.body.textContent = JSON.stringify({
        title: page.title,
        overflow: root.scrollWidth - root.clientWidth,
        widths: [...page.images].map(image => image.naturalWidth),
        styled: getComputedStyle(page.querySelector('.state')).color,
        text: page.body.innerText,
    })"></iframe>"""


@pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on PATH")
def test_the_page_renders_in_a_narrow_browser(report, tmp_path):
    hostile_report(report)
    (tmp_path / "probe.html").write_text(PROBE)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync allow-file-access-from-files dump-dom"
    flags += " no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = [CHROMIUM, *(f"--{flag}" for flag in flags.split())]
    command += [f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True).stdout
    seen = json.loads(unescape(re.findall(r"<body>(.*)</body>", dom, re.S)[0]))
    assert seen["title"] == "</title><b>log"
    assert seen["overflow"] == 0
    assert len(seen["widths"]) == 11
    assert min(seen["widths"]) > 0
    assert seen["styled"] == "rgb(255, 255, 255)"
    assert HOSTILE[0] in seen["text"]
