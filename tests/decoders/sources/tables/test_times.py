"""Times, ties and sessions."""

from datetime import timedelta

import pandas as pd
import pytest

import decoders
from tests.decoders.plain import read_text, walks

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("times", "time_format"),
    [
        (("2024/01/02", "2023/12/31", "2024/1/10"), None),
        (("2024.01.02~10:00", "2024.01.02~9:00", "2024.01.10~0:00"), None),
        (("09:00:01~UTC", "09:00:00~UTC", "10:00:00~UTC"), None),
        (("09:00:00,100", "9:00:00,09", "09:00:01"), None),
        (("2024-01-02~09:00:00,100", "2024-01-02~09:00:00,020", "2024-01-03~00:00:00,000"), None),
        (("2024-01-02~09:00~UTC", "2024-01-02~09:30~+0100", "2024-01-02~09:30~UTC"), None),
        (("01/02/2024", "13/01/2024", "01/03/2024"), None),
        (("2/1/2024~1:00~PM", "2/1/2024~11:00~AM", "2/13/2024~12:00~AM"), None),
        (("Feb~1,~2024", "13~January~2024", "Apr~1,~2024"), None),
        (("Sat~01/02/2020~09:00", "Thu~30/01/2020~09:00", "Sun~02/02/2020~09:00"), None),
        (("2020-01-30~09:00~GMT", "2020-01-30~09:30~GMT+0100", "2020-01-30~09:00~UTC-1"), None),
        (
            ("Thu~Jan~30~12:00:00~2020", "Thu~Jan~30~09:00:00~2020", "Sat~Feb~~1~00:00:00~2020"),
            None,
        ),
        (
            (
                "30/Jan/2020:10:00:00~+0000",
                "30/Jan/2020:10:30:00~+0100",
                "01/Feb/2020:00:00:00~+0000",
            ),
            None,
        ),
        (("Jan~30th~2020~12:05~pm", "Jan~30th~2020~12:10~am", "Jan~30th~2020~1~pm"), None),
        (("2020-02", "2020-01", "2020-11"), None),
        (("1500-01-01", "1400-01-01", "2024-01-01"), None),
        (("01/02/24", "02/01/24", "01/03/24"), "%d/%m/%y"),
        (("1022024", "2012024", "1032024"), "%d%m%Y"),
    ],
)
def test_times_as_people_write_them(tmp_path, times, time_format):
    text = 'timestamp,observation "{}",b "{}",a "{}",c'.format(*times)
    assert walks(read_text(tmp_path, text, time_format=time_format)) == [["a", "b", "c"]]


@pytest.mark.parametrize(
    ("times", "options", "message"),
    [
        (("01/02/2024", "02/01/2024"), {}, "row 2: .* which number is the day.*--time-format"),
        (("Sat~01/02/2020", "Sun~02/02/2020"), {}, "which number is the day"),
        (("13/02/2024", "02/13/2024"), {}, "which number is the day"),
        (("24/01/13", "24/01/14"), {}, "which number is the day"),
        (("2024-01-01", "2024-13-01"), {}, "row 3: .* is not a number or a date"),
        (("09:00", "2024-01-01"), {}, "row 3: the time '2024-01-01'"),
        (("2024-01-01", "09:00"), {}, "row 3: the time '09:00'"),
        (("2024-01-01~09:00~CST", "2024-01-01"), {}, "row 2"),
        (("2024-01-01~09:00Z", "2024-01-01~10:00"), {}, "row 3: .* only one has a zone"),
        (("01/02/2024", "31/02/2024"), {"time_format": "%d/%m/%Y"}, "row 3: .* the format"),
        (("1", "2"), {"gap": "soon"}, "length of time"),
        (("1", "2"), {"gap": "1M"}, "length of time"),
        (("1", "2"), {"gap": "1h", "time": False}, "a gap needs times"),
    ],
)
def test_times_that_are_unclear_are_refused(tmp_path, times, options, message):
    with pytest.raises(ValueError, match=message):
        read_text(tmp_path, "time,observation {},a {},b".format(*times), **options)


def test_ties_in_an_unsorted_log_keep_their_order(tmp_path):
    with pytest.warns(UserWarning, match="row 4: .* ties have no true order"):
        assert walks(read_text(tmp_path, "episode,obs,timestamp 1,a,20 1,b,10 1,c,10")) == [
            ["b", "c", "a"]
        ]


def test_files_that_each_number_their_steps_are_not_shuffled_together(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text(f"episode,step,obs\n0,0,{name}\n0,1,{name}\n")
    assert walks(decoders.read(tmp_path)) == [["a", "a"], ["b", "b"]]
    (tmp_path / "b.csv").write_text("episode,step,obs\n0,1,b\n0,0,b\n")
    with pytest.raises(ValueError, match="--separate"):
        decoders.read(tmp_path)
    assert decoders.read(tmp_path, joined=False).n_episodes == 2


def test_a_time_column_that_may_hold_durations_moves_no_row_unasked(tmp_path):
    text = "obs,time a,3.5 b,0.2 c,1.4"
    with pytest.raises(ValueError, match=r"row 3: .* may be durations; pass time=False"):
        read_text(tmp_path, text)
    assert walks(read_text(tmp_path, text, time="time")) == [["b", "c", "a"]]
    assert walks(read_text(tmp_path, "obs,time a,2 b,0 c,1")) == [["b", "c", "a"]]
    read_text(tmp_path, "obs,time a,1700000002 b,1700000001")


def test_identical_rows_are_pointed_out(tmp_path):
    with pytest.warns(UserWarning, match=r"row 3: this row repeats .*\(2 such"):
        read_text(tmp_path, "obs,time a,1 a,1 b,2 c,2 c,3 c,3")


@pytest.mark.parametrize("gap", ["30min", "0.5 h", "29m60s", timedelta(minutes=30)])
@pytest.mark.parametrize(
    "as_time",
    [
        lambda times: times,
        lambda times: times.strftime("%Y/%m/%d %H:%M"),
        lambda times: times.strftime("%H:%M:%S"),
        lambda times: times.as_unit("s").astype(int),
        lambda times: times.as_unit("ms").astype(int),
    ],
)
def test_pauses_cut_sessions(gap, as_time):
    times = pd.Timestamp("2024-01-02") + pd.to_timedelta([0, 5, 30, 61, 200, 70], "min")
    log = pd.DataFrame({"user": list("xyxxyx"), "obs": list("abcdef"), "time": as_time(times)})
    episodes = decoders.read(log, episode="user", gap=gap)
    assert walks(episodes) == [["a", "c"], ["d", "f"], ["b"], ["e"]]
    assert episodes.names.tolist() == list("xxyy")


def test_small_numbers_have_no_known_unit(tmp_path):
    text = "obs,time a,45293.1 b,45293.11 c,45293.9"  # days, as a spreadsheet counts them
    with pytest.warns(UserWarning, match="taken for seconds"):
        read_text(tmp_path, text, gap="30min")
    assert walks(read_text(tmp_path, text, gap=0.02)) == [["a", "b"], ["c"]]
