"""Build HTML so that text is escaped unless it is known to be markup."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

VOID = {"img", "meta"}


class Markup(str):
    """HTML that is safe as it stands."""


def tag(element: str, /, *children: Any, **attributes: Any) -> Markup:
    """An element. Children are markup, text, None, or iterables of these."""
    pairs = ((key.rstrip("_").replace("_", "-"), value) for key, value in attributes.items())
    opening = "".join(f' {key}="{_text(value)}"' for key, value in pairs if value is not None)
    closing = "" if element in VOID else f"{join(children)}</{element}>"
    return Markup(f"<{element}{opening}>{closing}")


def join(content: Any) -> Markup:
    if isinstance(content, Markup):
        return content
    if isinstance(content, Iterable) and not isinstance(content, str):
        return Markup("".join(map(join, content)))
    return Markup("" if content is None else _text(content))


def _text(value: Any) -> str:
    """Escaped, with control and direction characters spelled out rather than obeyed."""
    text = str(value)
    if not text.isprintable():
        text = "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
    return escape(text)


def section(name: str, heading: str, *content: Any) -> Markup:
    return tag("section", tag("h2", heading), content, id=name)


def note(*content: Any) -> Markup:
    return tag("p", content, class_="note")


def table(header: Sequence[Any], rows: Iterable[Sequence[Any]], kind: str | None = None) -> Markup:
    head = tag("thead", tag("tr", (tag("th", cell) for cell in header)))
    body = tag("tbody", (tag("tr", (tag("td", cell) for cell in row)) for row in rows))
    return tag("div", tag("table", head, body, class_=kind), class_="scroll")


def folded(summary: str, *content: Any) -> Markup:
    return tag("details", tag("summary", summary), content)


def bar(share: float, *, strong: bool = False) -> Markup:
    fill = tag("span", style=f"width:{min(max(share, 0), 1):.1%}")
    return tag("span", fill, class_="bar strong" if strong else "bar")


def percent(share: float) -> str:
    """A percentage that rounds to neither 0 nor 100 unless it is that."""
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
