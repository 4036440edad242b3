"""A selection in words, and the captions of its pictures."""

from collections.abc import Iterator

import pandas as pd

from onescan.core.words import counted
from onescan.results.pictures import selection_plots as plots
from onescan.results.pictures.account import (
    Account,
    Measure,
    Picture,
    Verdict,
    held_out,
    in_words,
    percent,
)
from onescan.results.selection import Selection

_STRONG = 0.9
_MOST_TOLD = 5


def _title(fit: Selection) -> str:
    return f"Which variables matter for {fit.y}?"


def _finding(fit: Selection) -> list[str]:
    pip = fit.inclusion["pip"]
    given = f" Every model allows for {in_words(fit.always)}." if fit.always else ""
    return [
        _evidence(pip, fit.candidates),
        *_some_unknown(fit, pip),
        *_stand_ins(fit),
        *_directions(fit, pip),
        _best_model(fit) + given,
        *held_out(fit.cross_validation),
    ]


def _with_chances(pip: "pd.Series[float]", most: int = 8) -> str:
    return in_words([f"{name} ({percent(chance)})" for name, chance in pip.items()], most)


def _evidence(pip: "pd.Series[float]", candidates: int) -> str:
    among = f"Of {counted(candidates, 'candidate')}"
    strong, likely = pip[pip >= _STRONG], pip[(pip > 0.5) & (pip < _STRONG)]
    verb = "is" if len(likely) == 1 else "are"
    weaker = f"{_with_chances(likely)} {verb} more likely in the model than out."
    if len(strong):
        also = f" With less certainty, {weaker}" * bool(len(likely))
        return f"{among}, there is strong evidence for {_with_chances(strong)}.{also}"
    if len(likely):
        return f"{among}, none has strong evidence, but {weaker}"
    return (
        f"{among}, no single one is more likely in the model than out. "
        f"The nearest: {_with_chances(pip.head(3))}."
    )


def _some_unknown(fit: Selection, pip: "pd.Series[float]") -> Iterator[str]:
    if pip.iloc[0] <= 0.5 and (some := 1 - fit.sizes["probability"].get(0, 0)) > 0.5:
        yield f"Even so, the probability that some candidate matters is {percent(some)}."


def _stand_ins(fit: Selection) -> Iterator[str]:
    sets = fit.credible_sets
    shared = sets[sets["variables"].map(len) > 1].head(_MOST_TOLD)
    for names, coverage in zip(shared["variables"], shared["coverage"], strict=True):
        yield (
            f"At least one of {in_words(names)} matters ({percent(coverage)}), but they are "
            "correlated, and the data do not settle which."
        )


def _directions(fit: Selection, pip: "pd.Series[float]") -> Iterator[str]:
    means = fit.coefficients["mean"].iloc[1:]
    # A factor has a coefficient for each level, and so no one direction.
    means = means[~means.index.duplicated()].reindex(pip.index[pip > 0.5]).dropna()
    effects = {
        "gaussian": (f"a higher {fit.y}", f"a lower {fit.y}"),
        "survival": ("a longer time to the event", "a shorter time to the event"),
        "probit": tuple(
            f"a {way} chance that {fit.y} is {fit.positive}" for way in ("higher", "lower")
        ),
    }[fit.family]
    told = [
        f"Higher values of {in_words(list(names))} go with {effect}."
        for names, effect in zip(
            (means.index[means > 0], means.index[means < 0]), effects, strict=True
        )
        if len(names)
    ]
    if told:
        yield " ".join(told)


def _best_model(fit: Selection) -> str:
    excerpt = fit.excerpt("models", 1)
    assert excerpt is not None
    best, sizes = excerpt.frame.iloc[0], fit.sizes["probability"]
    holds = in_words(best["variables"]) or "none of the candidates"
    explains = ""
    if fit.family == "gaussian" and best["size"]:
        explains = f", and explains {percent(best['r2'])} of the variance"
    return (
        f"The best single model has {holds}. It has {percent(best['probability'])} of the "
        f"probability{explains}. Over all models, the average number of variables is "
        f"{sizes.index.to_numpy() @ sizes.to_numpy():.1f}."
    )


def _verdict(fit: Selection) -> Verdict:
    if not fit.converged:
        brief = "Not converged: do not rely on these probabilities."
        return Verdict(False, brief, reasons=fit.notes[:1])
    if fit.sampler == "exact":
        return Verdict(True, "There was nothing to converge: every model was weighed exactly.")
    error, rhat = fit.inclusion[["mcse", "rhat"]].max()
    return Verdict(
        True,
        "The chains converged.",
        f"After {counted(fit.chains, 'chain')} of {counted(fit.sweeps, 'sweep')}, the largest "
        f"Monte Carlo error of any probability is {error:.2g}, and the largest R-hat is "
        f"{rhat:.3f}.",
    )


ACCOUNT = Account(
    title=_title,
    finding=_finding,
    verdict=_verdict,
    pictures={
        "inclusion": Picture(
            plots.inclusion,
            "The probability that each variable belongs in the model. Past the dashed line, it is "
            "more likely in than out. Any whiskers span two Monte Carlo errors to each side.",
        ),
        "models": Picture(
            plots.models,
            "Each column is one of the most probable models, blue where it has the variable. "
            "The bar above it is its probability.",
        ),
        "sizes": Picture(
            plots.sizes,
            "How many variables the model is likely to have (bars), and the best fit seen with "
            "that many (line).",
        ),
        "trace": Picture(
            plots.trace,
            "The size of the model as each chain ran. Chains that have converged overlap, with no "
            "drift.",
        ),
        "pairs": Picture(
            plots.pairs,
            "Variables that are chosen together (blue), or that stand in for each other (red).",
        ),
        "survival": Picture(plots.survival),
    },
    caveat="A percentage beside a name is the probability that the variable belongs in the model, "
    "given these data and the chosen priors. A low one does not show that a variable is "
    "unrelated, since another may carry the same information. A high one does not show cause.",
    key="pip is the inclusion probability and mcse its Monte Carlo error. An rhat near 1 means "
    "that the chains agree. r2 is the share of the variance explained.",
    measure=Measure(lambda fit: fit.inclusion["pip"], "Inclusion probability", (0, 1)),
)
