"""Checking the variables that a prior names, before the scan.

Later, a mistyped name could not be told from one that was screened out, nor a predictor from an
unused column of the caller's array.
"""

from onescan.core.names import Names, without
from onescan.models.candidates import first_order
from onescan.models.products import check_term_name
from onescan.models.selection.priors import Bernoulli, MarinRobert
from onescan.scan.dataset import Dataset
from onescan.summary.terms import INTERCEPT, Terms


def check_prior_names(dataset: Dataset, prior: object, interactions: bool) -> None:
    plan = dataset.plan
    if isinstance(prior, MarinRobert) and prior.mean and not (interactions or plan.factors):
        labels = Terms(without(plan.numbers, plan.responses)).labels
        known = Names((*labels, INTERCEPT), "the predictors")
        for name in prior.mean:
            known.one(name)
    if isinstance(prior, Bernoulli) and prior.probabilities:
        known = Names(first_order(dataset), "the candidates")
        parents = {name: at for at, name in enumerate(without(plan.numbers, plan.responses))}
        for name in prior.probabilities:
            if name in known or not (interactions and (":" in name or "^" in name)):
                known.one(name)
            else:
                check_term_name(name, parents)
