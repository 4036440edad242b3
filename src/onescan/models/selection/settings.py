"""A selection's settings, checked before any data is read."""

from dataclasses import dataclass
from numbers import Integral

from onescan.core.errors import Error
from onescan.core.words import listed
from onescan.models.selection.priors import CoefficientPrior, ModelPrior

SAMPLERS = ("auto", "exact", "gibbs", "swap")
_MOST_CHAINS = 256
_LEAST = {"max_size": 1, "sweeps": 1, "burn": 0, "chains": 1, "seed": 0}


@dataclass(frozen=True)
class Settings:
    prior: CoefficientPrior
    model_prior: ModelPrior | None = None
    max_size: int | None = None
    sampler: str = "auto"
    sweeps: int | None = None
    burn: int | None = None
    chains: int = 4
    seed: int = 0
    threads: int = 1

    def __post_init__(self) -> None:
        if self.sampler not in SAMPLERS:
            raise Error(f"There is no sampler {self.sampler!r}. Use {listed(SAMPLERS)}.")
        for name, least in _LEAST.items():
            value = getattr(self, name)
            if value is not None or name in ("chains", "seed"):
                object.__setattr__(self, name, whole_number(name, value, least))
        if self.chains > _MOST_CHAINS:
            raise Error(f"`chains` must be at most {_MOST_CHAINS}, not {self.chains}.")
        if self.sweeps is not None and (self.burn or 0) >= self.sweeps:
            raise Error(
                f"`sweeps` includes `burn`, so {self.sweeps:,} sweeps with a burn of {self.burn:,} "
                "leave none. Raise `sweeps` or lower `burn`."
            )


def whole_number(name: str, value: object, least: int) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise Error(f"`{name}` must be a whole number of at least {least}, not {value!r}.")
    return int(value)
