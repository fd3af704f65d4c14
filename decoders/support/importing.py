"""Find a user's function or class from its name."""

import importlib
import pkgutil
import sys
from typing import Any


def import_named(name: str, what: str) -> Any:
    """The object behind `module:name`. `what` says in an error what it was meant to be."""
    # An installed command does not look in the working folder by itself, as `python -m` does.
    if "" not in sys.path:
        sys.path.append("")
    importlib.invalidate_caches()
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise ValueError(f"cannot import the {what} {name}: {error}") from error
