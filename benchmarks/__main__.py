"""Run benchmarks, print their figures, and rewrite the sections that docs/benchmarks.md has."""

import importlib
import os
import pkgutil
import re
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import Row
from decoders.support.files import replacing

FOLDER = Path(__file__).parent
PAGE = FOLDER.parent / "docs" / "benchmarks.md"


def table(rows: list[Row]) -> str:
    width = 3 if any(row.rival for row in rows) else 2
    lines = [("Case", "Measured", "For comparison"), ("---",) * 3, *rows]
    return "\n".join(f"| {' | '.join(line[:width])} |" for line in lines)


def measure(name: str) -> str | None:
    """The section of one benchmark, or None if it has nothing to measure on this machine."""
    module = importlib.import_module(f"benchmarks.{name}")
    rows = []
    for row in module.run():
        rows.append(row)
        print(*row, sep=" | ", flush=True)
    if not rows:
        return None
    title, _, method = module.__doc__.strip().partition("\n")
    return f"## {title.rstrip('.')}\n\n`{name}`: {method.strip()}\n\n{table(rows)}\n\n"


def publish(name: str, section: str) -> None:
    marker = f"<!-- {name} -->\n"
    parts = re.split(r"(?=<!-- \w+ -->\n)", PAGE.read_text(encoding="utf-8"))
    page = "".join(marker + section if part.startswith(marker) else part for part in parts)
    with replacing(PAGE) as temporary:
        temporary.write_text(page, encoding="utf-8")


def main(names: list[str]) -> None:
    modules = [module.name for module in pkgutil.iter_modules([str(FOLDER)])]
    known = [name for name in modules if name != "harness" and not name.startswith("_")]
    if unknown := set(names) - set(known):
        sys.exit(f"no benchmark named {', '.join(sorted(unknown))}; choose from {', '.join(known)}")
    for name in names or known:
        print(name, flush=True)
        with tempfile.TemporaryDirectory() as store:
            os.environ["MINARI_DATASETS_PATH"] = store
            section = measure(name)
        if section:
            publish(name, section)


if __name__ == "__main__":
    main(sys.argv[1:])
