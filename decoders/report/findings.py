"""The sections on how far the abstraction can be trusted."""

import numpy as np

from decoders.abstraction.result import Abstraction
from decoders.data.counts import Counts
from decoders.data.episodes import Episodes
from decoders.encoders.table import ContextTable
from decoders.report.markup import Markup, bar, counted, note, percent, section, table, tag
from decoders.report.observations import show_all

LISTED_EPISODES = 100


def overview(abstraction: Abstraction, data: Episodes | Counts) -> Markup:
    if isinstance(data, Counts):
        n_episodes, n_transitions = data.starts.sum(), data.n_transitions
    else:
        n_episodes, n_transitions = data.n_episodes, data.n_steps
    facts = {"states": f"{abstraction.n_states:,}"}
    if isinstance(abstraction.encoder, ContextTable):
        facts["contexts"] = f"{len(abstraction.visits):,}"
    facts["actions"] = f"{abstraction.n_actions:,}"
    facts["episodes"] = f"{n_episodes:,}"
    facts["transitions"] = f"{n_transitions:,}"
    if abstraction.expected_error is not None and abstraction.n_states > 1:
        is_disputed = abstraction.verdict is not None and not abstraction.verdict.helps
        name = "error, were the states right" if is_disputed else "expected error"
        facts[name] = percent(abstraction.expected_error)
    facts["method"] = abstraction.method
    return tag("dl", (tag("div", tag("dt", name), tag("dd", fact)) for name, fact in facts.items()))


def verdict(abstraction: Abstraction) -> Markup:
    found = abstraction.verdict
    if found is None:
        words = "There is no verdict: these states were not tested. decoders.assess tests them."
        return section("verdict", "Verdict", tag("p", words, class_="banner"))

    scores = {"One state": found.one_state, "This abstraction": found.abstraction}
    if found.table is not None:
        scores["A smoothed full table"] = found.table
    gains = np.array(list(scores.values())) - found.one_state
    rows = [
        [name, f"{score:.3f}", f"{gain:+.3f}", bar(gain / max(gains.max(), 0.05), strong=k == 1)]
        for k, ((name, score), gain) in enumerate(zip(scores.items(), gains, strict=True))
    ]
    listed = [
        tag(
            "li",
            tag("strong", f"{one.check.capitalize()}."),
            f" {one.text} ",
            tag("em", one.remedy),
        )
        for one in found.findings
    ]
    mood = {"helps": "good", "doubtful": "mixed", "table is better": "mixed"}.get(
        found.outcome, "bad"
    )
    return section(
        "verdict",
        "Verdict",
        tag(
            "div",
            tag("p", str(found)),
            tag("ul", listed) if listed else None,
            class_=f"banner {mood}",
        ),
        table(["Model", "Log-likelihood", "Gain", ""], rows, "figures"),
        note(
            f"How well each model predicts {counted(found.held_out, 'transition')} that it was "
            "not fitted to, in nats a transition. Higher is better.",
            " The expected error above is the share of labels that would be wrong if the data "
            "were a block MDP with this many states."
            if abstraction.expected_error is not None and abstraction.n_states > 1
            else None,
        ),
    )


def number_of_states(abstraction: Abstraction) -> Markup | None:
    evidence = {n: nats for n, nats in abstraction.state_evidence.items() if np.isfinite(nats)}
    used = abstraction.n_states
    if len(evidence) < 2 and abstraction.has_memory:  # their number is never given
        return None
    if len(evidence) < 2:
        words = f"No number but {used:,} was tried. Decode without one to compare others."
        return section("evidence", "The number of states", note(words))
    best = max(evidence, key=evidence.__getitem__)
    rows = [
        [
            tag("b", number) if number == used else number,
            f"{value:,.1f}",
            "best" if number == best else f"{value - evidence[best]:,.1f}",
            bar(value / max(evidence[best], 1), strong=number == used),
        ]
        for number, value in sorted(evidence.items())
    ]
    return section(
        "evidence",
        "The number of states",
        note(
            f"Of the numbers tried, the data supports {best:,} best",
            ". " if best == used else f"; this abstraction has {used:,}. ",
            "Evidence is the log-odds against one state, in nats, after paying for every "
            "parameter and label.",
        ),
        table(["States", "Evidence", "Against the best", ""], rows, "figures"),
    )


def distrusted_episodes(abstraction: Abstraction, data: Episodes | Counts) -> Markup:
    reliability, distrusted = abstraction.episode_reliability, abstraction.distrusted_episodes
    if reliability is None:
        return section("episodes", "Distrusted episodes", note("The episodes were not judged."))
    total = counted(len(reliability), "episode")
    if not len(distrusted):
        return section("episodes", "Distrusted episodes", note(f"None of the {total} stands out."))

    names = np.arange(len(reliability))
    if isinstance(data, Episodes) and data.n_episodes == len(reliability):
        names = data.episode_names
    worst = distrusted[np.argsort(reliability[distrusted], kind="stable")[:LISTED_EPISODES]]
    listed = (
        tag("span", name, tag("small", percent(chance)), class_="doubt")
        for name, chance in zip(show_all(names[worst]), reliability[worst], strict=True)
    )
    return section(
        "episodes",
        "Distrusted episodes",
        note(
            f"Unlike the rest: {len(distrusted):,} of the {total}. They may be corrupted, or only "
            "unusual. The model and the verdict leave them out. ",
            f"These are the most unusual {len(worst)}. " if len(worst) < len(distrusted) else None,
            "Beside each is the probability that it follows the same model as the rest.",
        ),
        tag("p", listed),
    )
