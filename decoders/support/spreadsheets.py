"""Keep users' text from becoming a formula in the CSV files that we write."""

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def inert(text: str) -> str:
    """The text, behind an apostrophe if a spreadsheet would otherwise run it.

    Text that already looks like that gets one more, so that =x and '=x stay apart.
    """
    return f"'{text}" if text.lstrip("'").startswith(FORMULA_STARTS) else text
