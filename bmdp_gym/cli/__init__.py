"""The `bmdp` command. It only parses, calls the library and prints.

Each module of this package that has a function `command` is a subcommand of the same name. Such a
module imports what is slow inside that function, so that `bmdp --help` stays quick.
"""

import importlib
import io
import os
import pkgutil
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import gymnasium as gym
import typer

# The order of the help page, which is the order of use. Other commands follow.
FIRST = ("demo", "envs", "record", "corrupt", "decode", "plan", "train", "compare", "experiment")
# What the library raises for faults that are the user's to mend. Others keep their traceback.
BAD_INPUT = (ValueError, OSError, ModuleNotFoundError, gym.error.Error)
INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack δ, or a user's ids
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say("warning", message)
            status = _application()(arguments or ["--help"], "bmdp", standalone_mode=False)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except typer.TyperException as error:
        _say("error", error.format_message())
        return error.exit_code
    except typer.Abort as error:  # Typer's form of an EOFError
        _say("error", error.__cause__ or "aborted")
        return 1
    except MemoryError as error:
        _say("error", f"out of memory. {error}")
        return 1
    except BAD_INPUT as error:
        _say("error", error)
        return 1
    return status or 0


def _say(kind: str, message: object) -> None:
    text = str(message)
    if isinstance(message, OSError) and message.strerror and message.filename:
        text = f"{message.filename}: {message.strerror}"
    print(f"{kind}:", *text.split(), file=sys.stderr)


def _application() -> typer.Typer:
    application = typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    application.callback()(_root)
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    for name in sorted(names, key=lambda name: FIRST.index(name) if name in FIRST else len(FIRST)):
        module = importlib.import_module(f"{__name__}.{name}")
        if hasattr(module, "command"):
            summary = (module.command.__doc__ or "").partition("\n")[0]
            application.command(name.replace("_", "-"), short_help=summary)(module.command)
    return application


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"bmdp-gym {version('bmdp-gym')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Block MDPs: record episodes, decode their hidden states, and act on them.

    Start with `bmdp demo`.
    """
