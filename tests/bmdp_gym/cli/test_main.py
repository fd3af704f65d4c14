import os
import subprocess
import sys
import warnings

import pytest

from bmdp_gym import cli


@pytest.fixture
def run_command(monkeypatch, capsys):
    """Run a function as a subcommand, and give its status and standard error."""

    def run(function):
        application = cli._application()
        application.command("trial")(function)
        monkeypatch.setattr(cli, "_application", lambda: application)
        return cli.main(["trial"]), capsys.readouterr().err

    return run


@pytest.mark.parametrize(
    ("error", "status", "line"),
    [
        (ValueError("no\n  transitions"), 1, "error: no transitions\n"),
        (FileNotFoundError(2, "No such file", "log.csv"), 1, "error: log.csv: No such file\n"),
        (FileExistsError("the dataset exists"), 1, "error: the dataset exists\n"),
        (EOFError("the file ends early"), 1, "\nerror: the file ends early\n"),
        (MemoryError(), 1, "error: out of memory.\n"),
        (KeyboardInterrupt(), 130, ""),
    ],
)
def test_a_fault_gives_one_line(run_command, error, status, line):
    def fail():
        raise error

    assert run_command(fail) == (status, line)


def test_a_bug_keeps_its_traceback(run_command):
    with pytest.raises(ZeroDivisionError):
        run_command(lambda: 1 / 0)


@pytest.mark.filterwarnings("default")
def test_a_warning_is_one_line(run_command):
    def warn():
        warnings.warn("few\nepisodes", stacklevel=1)

    assert run_command(warn) == (0, "warning: few episodes\n")


@pytest.mark.parametrize("word", ["decoed", "--nothing"])
def test_a_usage_error_is_one_line(word, capsys):
    assert cli.main([word]) == 2
    output = capsys.readouterr()
    assert output.out == ""
    assert output.err.count("\n") == 1
    assert word in output.err


def test_version(capsys):
    assert cli.main(["--version"]) == 0
    assert capsys.readouterr().out.startswith("bmdp-gym 0.")


def test_help_loads_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-m", "bmdp_gym"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Usage: bmdp" in done.stdout
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numba", "matplotlib", "sklearn", "scipy", "minari", "pyarrow", "joblib"}


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "bmdp_gym", "--version"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")
