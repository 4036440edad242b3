"""R's BAS, which uses one core."""

import pandas as pd

from peers import in_r

_PRIORS = {"g:n": 'prior = "g-prior", alpha = nrow(data)', "zellner-siow": 'prior = "JZS"'}


def models_per_second(frame: pd.DataFrame, prior: str, models: int) -> float | None:
    """Over the first `models` of its enumeration, since it keeps every model in memory."""
    found = in_r(
        "BAS",
        frame,
        f"""
        report(seconds = cpu(BAS::bas.lm(
          y ~ ., data, {_PRIORS[prior]}, modelprior = BAS::uniform(), method = "deterministic",
          n.models = {models})))""",
    )
    return found and models / found["seconds"][0]
