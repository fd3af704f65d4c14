"""The verdict on an answer: a function of the log, the encoder and the model alone."""

from dataclasses import replace

from decoders.data.log import Log
from decoders.encoders.base import Encoder
from decoders.encoders.classifier import VectorClassifier
from decoders.model.latent_model import LatentModel
from decoders.verdict.examination import Examination
from decoders.verdict.result import Finding, Verdict
from decoders.verdict.score import folds_to_score, score
from decoders.verdict.steps import MOST_STEPS, Memory, Steps


def judge(
    log: Log,
    encoder: Encoder,
    model: LatentModel,
    *,
    memory: Memory | None = None,
    known: tuple[Finding, ...] = (),
    is_posterior: bool = False,
    disagreement: float | None = None,
    held_out: Verdict | None = None,
    lagged: Log | None = None,
) -> Verdict:
    """Score an answer on held-out steps, and run the checks.

    Args:
        log: The steps that count as evidence.
        encoder, model, memory: The answer. The encoder is that of single observations.
        known: The findings of the method itself.
        is_posterior: Whether the encoder is a posterior that rests on this very log.
        disagreement: How unrelated the method's answers for other seeds and data were, if tried.
        held_out: The score of the method's answer without some folds, if that was another one.
            This encoder may then have learned their accidents.
        lagged: The log in longer steps, for states that leave out fast processes on purpose. Only
            there must nothing else predict better than they do.
    """
    log = log if memory is None else log.sample(MOST_STEPS)  # since all of it must be filtered
    steps = Steps.of(log, encoder, memory)
    flows = model.pair_counts[..., None] * model.transition if is_posterior else None
    verdict = held_out or score(log, encoder, steps, flows, folds_to_score(encoder), not lagged)
    approximate = isinstance(encoder, VectorClassifier) and encoder.is_approximate
    examination = Examination(log, steps, model, encoder, memory, disagreement, approximate)
    verdict = replace(verdict, visible_states=examination.visible, approximate=approximate)
    if verdict.outcome in ("no structure", "too little data") or not len(steps):
        return replace(verdict, findings=(*examination.without_structure(verdict), *known))
    slow = replace(examination, log=lagged, steps=Steps.of(lagged, encoder)) if lagged else None
    results = list((slow or examination).of_the_states(verdict))
    if verdict.outcome == "table is better" and examination.rest_is_exogenous(verdict, results):
        verdict = replace(verdict, outcome="helps", exogenous=True)
    results += [*examination.of_the_log(), *known]
    findings = tuple(result for result in results if result.size > result.limit)
    return replace(
        verdict,
        outcome="doubtful" if findings and verdict.helps else verdict.outcome,
        findings=findings,
        passed=tuple(
            replace(r, text="", remedy="", states=()) for r in results if r not in findings
        ),
        tracked_errors=examination.tracked_errors,
    )
