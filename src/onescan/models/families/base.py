"""What a family of responses provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import ClassVar, Self

from onescan.core.archive import stored
from onescan.core.arrays import Floats
from onescan.core.errors import Error
from onescan.core.messages import option
from onescan.core.names import as_names
from onescan.core.records import Record
from onescan.core.words import counted, listed
from onescan.models.candidates import Candidates
from onescan.models.selection import priors
from onescan.models.selection.posterior.predictive import AveragedModel
from onescan.scan.dataset import Dataset
from onescan.summary.groups import Group

_FAMILIES: dict[str, type["Family"]] = {}


@stored("outcome")
@dataclass(frozen=True)
class Family(ABC):
    """A response, and how it is coded, modelled and predicted. The defaults suit an observed one.

    `positive` is the value of `event`, or of a two-valued response, that counts as 1, and
    `positives` the number of rows that have it.
    """

    y: str
    event: str | None = None
    positive: str | None = None
    positives: int = 0

    name: ClassVar[str]
    # How a printed result starts.
    title: ClassVar[str]
    default_prior: ClassVar[str] = "zellner-siow"
    # Whether `y` is a time, which `event` says was seen or censored.
    has_event: ClassVar[bool] = False
    # Whether the sampler needs every row in memory.
    holds_rows: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            _FAMILIES[cls.name] = cls

    @property
    def responses(self) -> tuple[str, ...]:
        return (self.y, *as_names(self.event))

    @property
    def is_linear(self) -> bool:
        """Whether the linear predictor is itself the prediction."""
        return self.labelled is None

    @property
    def labelled(self) -> str | None:
        """The response that is read as labels, if any."""
        return None

    def prior(self, given: object) -> priors.CoefficientPrior:
        return priors.coefficient_prior(self.default_prior if given is None else given)

    def coded(self, dataset: Dataset, positive: object) -> tuple[Dataset, Self]:
        """The dataset with the responses as the model's numbers, and this family as found in it."""
        return dataset, type(self)(dataset.y)

    def completed(
        self, dataset: Dataset, groups: Mapping[Group, Candidates]
    ) -> Mapping[Group, Candidates]:
        """The candidates, with whatever else the likelihood needs of the rows."""
        return groups

    @abstractmethod
    def predictions(
        self, model: AveragedModel, means: Floats, quantiles: Sequence[float]
    ) -> Floats:
        """The prediction and then each quantile, × rows, from the draws' linear predictors."""

    def survival(self, model: AveragedModel, means: Floats, times: Sequence[float]) -> Floats:
        """Times × rows: the probability of outliving each, in a family that `has_event`."""
        raise NotImplementedError

    def described_rows(self, n: float) -> str:
        return counted(n, "row")

    def effect(self, is_positive: bool) -> str:
        """What a coefficient of that sign goes with."""
        return f"a {'higher' if is_positive else 'lower'} {self.y}"

    def to_record(self) -> Record:
        return Record("outcome", family=self.name, **asdict(self))

    @classmethod
    def from_record(cls, record: Record) -> "Family":
        return _FAMILIES[record.family](record.y, record.event, record.positive, record.positives)


def family_of(y: str, name: str, event: str | None, positive: object, folds: int | None) -> Family:
    """The family that these arguments ask for. With `event`, the default is one of times."""
    if (kind := _FAMILIES.get(str(name).lower())) is None:
        raise Error(f"There is no family {name!r}. Use {listed(sorted(_FAMILIES))}.")
    if event is not None and not kind.has_event:
        if kind(y).labelled is not None:
            raise Error(
                f"{option('event')} makes the response a survival time, so it cannot be "
                f"{kind.name} too."
            )
        kind = next(one for one in _FAMILIES.values() if one.has_event)
    if event is None and kind.has_event:
        raise Error(
            f"Survival needs {option('event')}: the column that says whether each event was seen."
        )
    family = kind(y, None if event is None else str(event))
    if family.labelled is None and positive is not None:
        raise Error(
            f"{option('positive')} names a value of {option('event')}, or of the response with "
            f"{option('family', 'probit')}."
        )
    if family.labelled is not None and folds is not None:
        raise Error(
            f"Cross-validation scores squared error, so {option('folds')} needs a Gaussian "
            f"{option('y')}."
        )
    return family
