"""The section that shows each check against its limit."""

from decoders.report.markup import Markup, note, section, tag
from decoders.verdict.result import Finding, Verdict

# What each check asks, and whether its size is in nats a step or else a share.
QUESTIONS = {
    "missing states": ("Does the observation still predict what happens next?", True),
    "history": ("Do earlier steps still predict it?", True),
    "stray labels": ("How many labels fit neither neighbour?", False),
    "hidden moves": ("How many steps move something that the states do not show?", False),
    "extra states": ("How many steps are in states that control does not need?", False),
    "logging policy": ("Do actions depend on more than the state?", True),
    "coverage": ("How many actions were hardly tried?", False),
    "new observations": ("How much of a further episode would be new?", False),
    "mixing": ("How much of the log passes before it forgets where it was?", False),
    "hidden states": ("How many labels are unsure, or change with the seed?", False),
    "untested states": ("How many of the states are beyond what the data can show?", False),
}


def checks(verdict: Verdict | None) -> Markup | None:
    if verdict is None:
        return None
    made = {finding.check: finding for finding in verdict.passed + verdict.findings}
    gauges = [
        _gauge(made[name], made[name] in verdict.findings) for name in QUESTIONS if name in made
    ]
    if not gauges:
        return None
    skipped = ", ".join(name for name in QUESTIONS if name not in made)
    return section(
        "checks",
        "The checks",
        note(
            "A check fails if its bar passes the line. Effects that may be chance count as 0. ",
            f"This much data can show about {verdict.visible_states:,} states; more could hide. ",
            f"These checks do not apply to this log: {skipped}." if skipped else None,
        ),
        tag("div", gauges, class_="gauges"),
    )


def _gauge(finding: Finding, failed: bool) -> Markup:
    question, in_nats = QUESTIONS[finding.check]
    size, limit = (f"{x:.3f}" if in_nats else f"{x:.0%}" for x in (finding.size, finding.limit))
    end = 1.1 * max(finding.size, 2 * finding.limit)
    return tag(
        "figure",
        tag(
            "figcaption",
            finding.check.capitalize(),
            " ",
            tag("small", "failed" if failed else "passed"),
        ),
        tag(
            "div",
            tag("span", style=f"width:{finding.size / end:.1%}"),
            tag("i", style=f"left:{finding.limit / end:.1%}"),
            class_="gauge",
        ),
        tag("small", f"{size}{' nats a step' * in_nats}; the limit is {limit}. {question}"),
        class_="failed" if failed else "passed",
    )
