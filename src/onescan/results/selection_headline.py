"""The lines that open a printed selection."""

from onescan.core.words import counted
from onescan.models.selection.fit import SelectionFit

_TITLES = {
    "gaussian": "Selection",
    "survival": "Log-normal survival selection",
    "probit": "Probit selection",
}


def headline_of(fit: SelectionFit) -> str:
    method, family = fit.method, fit.family
    candidates = counted(method.candidates, "candidate")
    always = f", always {', '.join(fit.always)}" if fit.always else ""
    return (
        f"{_TITLES[family.name]} for {family.y!r}: {_rows(fit)}, {candidates}\n"
        f"Prior {method.prior}, model prior {method.model_prior}{always}\n{_how(fit)}"
    )


def _rows(fit: SelectionFit) -> str:
    rows, family = counted(fit.n, "row"), fit.family
    if family.name == "survival":
        events = counted(family.positives, "event")
        return f"{rows} with {events} ({family.event} = {family.positive})"
    if family.name == "probit":
        return f"{rows}, {family.positives:,} with {family.y} = {family.positive}"
    return rows


def _how(fit: SelectionFit) -> str:
    method = fit.method
    if method.sampler == "exact":
        models = counted(method.models_visited, "model")
        return f"Exact, over {models}" + (": NOT CONVERGED" if fit.doubts else "")
    chains = f"{counted(method.chains, 'chain')} of {counted(method.sweeps, 'sweep')}"
    return f"Sampler {method.sampler}, {chains}: {'NOT CONVERGED' if fit.doubts else 'converged'}"
