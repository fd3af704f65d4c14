"""Long-lived groups are real only if the moves between them are slower than those within."""

from decoders.verdict.result import Finding

LEAST_GAP = 2.0  # between two timescales, which the two slowest of a single round well have


def separation(slow: float, fast: float) -> tuple[int, tuple[Finding, ...]]:
    """A lag after which only the groups matter, and a finding if there is no such lag.

    Args:
        slow, fast: The shortest timescale between the groups, and the longest within them.
    """
    finding = Finding(
        "separation",
        fast / slow,
        1 / LEAST_GAP,
        f"A process between the groups lasts {slow:,.1f} steps, and one within them "
        f"{fast:,.1f}, so other groups would do as well.",
        "Choose a number of groups at a gap in the timescales, if there is one.",
    )
    return round(min(5 * fast, (slow * fast) ** 0.5)), (finding,) * (finding.size > finding.limit)
