"""A regression's `test`: what the hypotheses name, and the result."""

import fnmatch
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import ClassVar

import numpy as np
import pandas as pd

from onescan.core.errors import Error
from onescan.core.words import counted, listed
from onescan.models.contrasts import Contrast, absent, parse_contrasts
from onescan.models.f_tests import FTest
from onescan.models.regression import t_quantile
from onescan.models.small_samples import FEW
from onescan.models.wald import Estimates, TTest
from onescan.output.text import number_text, p_text
from onescan.results.base import Printed, Table
from onescan.summary.terms import INTERCEPT, Terms

Hypothesis = str | Mapping[str, float]


@dataclass(frozen=True, eq=False, repr=False)
class WaldTest(Printed):
    """The joint test of some hypotheses on a regression's coefficients, which `test` gives.

    Attributes:
        hypotheses: What was tested, as it was understood.
        df: The number of independent restrictions.
        f: The F statistic.
        denominator_df: Its second degrees of freedom, which are infinite for a χ² test.
        p: The p-value, or NaN if there are too few rows or clusters for a test.
        errors: The kind of standard errors, which is the fit's.
        level: The confidence level of the contrasts' intervals.
    """

    hypotheses: tuple[str, ...]
    df: int
    f: float
    denominator_df: float
    p: float
    errors: str
    level: float
    _contrasts: pd.DataFrame = field(kw_only=True)
    _errors_line: str = field(kw_only=True)
    _notes: tuple[str, ...] = field(kw_only=True)

    @property
    def chi2(self) -> float:
        """The χ² statistic, `df` times `f`."""
        return self.df * self.f

    @property
    def contrasts(self) -> pd.DataFrame:
        """A row for each contrast, like those of `coefficients`, with the `null` value tested."""
        return self._contrasts.copy()

    @property
    def joint(self) -> pd.DataFrame:
        """The joint test as a table of one row."""
        return pd.DataFrame({name: [getattr(self, name)] for name in self.FIGURES}, ["all"])

    @property
    def headline(self) -> str:
        figures = f"chi2 {number_text(self.chi2)} on {self.df:,}"
        if "t" in self._contrasts:
            figures = f"F {number_text(self.f)} on {self.df:,} and {self.denominator_df:,.10g}"
        result = "No test" if np.isnan(self.p) else f"{figures} df, p {p_text(self.p)}"
        intervals = f", {100 * self.level:g}% intervals" * bool(len(self._contrasts))
        title = f"Wald test of {listed(self.hypotheses)}"
        return "\n".join([title, result + intervals, self._errors_line])

    @property
    def _group_lines(self) -> list[str]:
        return [
            self.headline.partition("\n")[0],
            f"Errors: {self.errors}, {100 * self.level:g}% intervals",
        ]

    @property
    def notes(self) -> tuple[str, ...]:
        """The fit's warnings that bear on the test, and any small-sample rule that was applied."""
        return self._notes

    FIGURES: ClassVar = ("df", "denominator_df", "f", "chi2", "p")
    SCALARS: ClassVar = ("hypotheses", *FIGURES, "errors", "level")
    TABLES: ClassVar = (
        Table("contrasts", "Contrasts", top=60, p_values=("p",)),
        Table("joint", "Joint test", shown=False, p_values=("p",)),
    )


def wald_test(
    estimates: Estimates,
    hypotheses: Sequence[Hypothesis | Iterable[Hypothesis]],
    level: float,
    has_intercept: bool,
    errors_line: str,
    warnings: Iterable[str],
) -> WaldTest:
    terms, inference = estimates.columns.terms, estimates.inference
    if isinstance(level, bool) or not isinstance(level, Real) or not 0 < level < 1:
        raise Error(f"The level must be between 0 and 1, such as 0.95, not {level!r}.")
    named, typed = _understood(_flattened(hypotheses), terms, has_intercept)
    rows = np.vstack([estimates.term_rows(named), *map(estimates.row, typed)])
    nulls = np.r_[np.zeros(len(rows) - len(typed)), [contrast.null for contrast in typed]]
    # A term of one number is a contrast too, unless aliasing lets only a set of them be tested.
    related = {*estimates.dependencies}.union(*estimates.dependencies.values())
    wholes = [name for name in named if name in terms.tested]
    shown = [Contrast({name: 1}) for name in named if name not in {*wholes, *related}] + typed
    tests = [estimates.t_test(estimates.row(contrast), contrast.null) for contrast in shown]

    joint = estimates.f_test(rows, nulls)
    if joint.restrictions == 1 and tests and not wholes:
        joint = FTest(tests[0].t ** 2, tests[0].p, 1, tests[0].df)
    elif inference and any(np.isnan(inference.factor_tests.get(it, (0, 0))[0]) for it in wholes):
        joint = joint._replace(f=np.nan, p=np.nan)
    asked = len(typed) + sum(len(own) - (name in terms.levels) for name, own in named.items())
    return WaldTest(
        (*named, *(f"{contrast.text} = {contrast.null:g}" for contrast in typed)),
        joint.restrictions,
        joint.f,
        float(joint.df),
        joint.p,
        "classical" if inference is None else inference.errors,
        level,
        _contrasts=_table(shown, tests, level, "z" if np.isinf(estimates.df) else "t"),
        _errors_line=errors_line,
        _notes=(*warnings, *_notes(estimates, joint, asked, [it.text for it in shown], tests)),
    )


def _flattened(hypotheses: Sequence[object]) -> list[object]:
    flat: list[object] = []
    for one in hypotheses:
        is_list = isinstance(one, list | tuple | pd.Index)
        flat += one if is_list else [one.to_dict() if isinstance(one, pd.Series) else one]  # type: ignore[arg-type]
    if not flat:
        raise Error("Name a term to test, or give a contrast such as 'a - b'.")
    return flat


def _understood(
    hypotheses: list[object], terms: Terms, has_intercept: bool
) -> tuple[dict[str, range], list[Contrast]]:
    """The columns of each term that is named whole, and the contrasts."""
    labels = dict.fromkeys([*[INTERCEPT] * has_intercept, *terms.labels])
    known = {terms.labels[at]: range(at, at + 1) for at in range(len(terms.numbers))}
    known |= {name: terms.columns_of(name) for name in terms.tested}
    named, contrasts = dict[str, range](), list[Contrast]()
    for one in hypotheses:
        if not isinstance(one, str):
            contrasts.append(_weighted(one, labels))
        elif one in labels and one not in known:
            contrasts.append(Contrast({one: 1.0}))
        elif names := _terms_named(one, known) or _terms_spelled(one, terms, known):
            named |= {name: known[name] for name in names}
        else:
            contrasts += parse_contrasts(one, labels | dict.fromkeys(known))
    for name in (name for one in contrasts for name in one.weights if name not in labels):
        raise Error(
            f"{name!r} has several coefficients. Name it alone to test them all, or in a contrast "
            f"use one, such as {terms.labels[known[name][-1]]!r}."
        )
    return named, contrasts


def _terms_named(text: str, known: Collection[str]) -> list[str]:
    """By its name, or by a pattern that starts or ends with a star, as no contrast does."""
    for name in (text, bare := text.strip(), bare.removeprefix("`").removesuffix("`")):
        if name in known:
            return [name]
    return fnmatch.filter(known, bare) if "*" in (bare[:1], bare[-1:]) else []


def _terms_spelled(text: str, terms: Terms, known: Collection[str]) -> list[str]:
    """A formula's term as it may have been typed: spaced otherwise, or with its parts swapped."""

    def parts(name: str) -> list[str]:
        plain = re.sub(r"\(.*?\)+", lambda it: it[0].replace(" ", ""), name.strip())
        return sorted(plain.replace("**", "^").replace('"', "'").split(":"))

    derived = (name for name in known if name in terms.definitions or name in terms.groups)
    alike = [name for name in derived if parts(name) == parts(text)]
    return [] if alike[1:] else alike


def _weighted(weights: object, labels: Collection[str]) -> Contrast:
    if not isinstance(weights, Mapping):
        raise Error(
            "A hypothesis is a term's name, a contrast such as 'a - b', or a mapping from "
            f"coefficients to weights, not {weights!r}."
        )
    for name, weight in weights.items():
        if name not in labels:
            raise absent(str(name), labels)
        if not (isinstance(weight, Real) and math.isfinite(weight)):
            raise Error(f"The weight of {name!r} must be a finite number, not {weight!r}.")
    if not any(weights.values()):
        raise Error("A contrast needs a weight other than 0.")
    return Contrast({name: float(weight) for name, weight in weights.items() if weight})


def _table(
    contrasts: list[Contrast], tests: list[TTest], level: float, statistic: str
) -> pd.DataFrame:
    estimate, se, error, df, t, p = np.array(tests, float).reshape(-1, len(TTest._fields)).T
    half, nulls = t_quantile(df, level) * error, [contrast.null for contrast in contrasts]
    values = np.column_stack([estimate, se, nulls, t, p, estimate - half, estimate + half])
    columns = ["estimate", "se", "null", statistic, "p", "lower", "upper"]
    return pd.DataFrame(values, [contrast.text for contrast in contrasts], columns)


def _notes(
    estimates: Estimates, joint: FTest, asked: int, names: list[str], tests: list[TTest]
) -> Iterable[str]:
    if joint.restrictions < asked:
        yield (
            f"The test has {counted(joint.restrictions, 'degree')} of freedom and not {asked:,}, "
            "as the rest is aliased or implied."
        )
    if estimates.is_perfect:
        yield "The fit is perfect to within rounding, so the standard errors are 0."
    if (inference := estimates.inference) is None:
        return
    unit, each = "cluster" if inference.clusters else "row", [*zip(names, tests, strict=True)]
    if fewer := [name for name, test in each if test.df < inference.df[0]]:
        yield f"With under {FEW} {unit}s on one side, {listed(fewer)} has fewer degrees of freedom."
    if none := [name for name, test in each if np.isnan(test.df)]:
        yield f"One side of {listed(none)} is a single {unit}, so it has no test or interval."
    elif np.isnan(joint.p):
        yield f"There is no joint test, as too many of the levels lie in a single {unit}."
    if widened := [name for name, test in each if test.error > test.se]:
        yield (
            f"The robust error of {listed(widened)} may be small by chance, so the test and "
            "interval use a larger one."
        )
    if joint.effective is not None and joint.restrictions > 1 and not np.isnan(joint.p):
        yield (
            f"The joint test is Rao and Scott's, on {number_text(joint.effective)} effective "
            f"degrees of freedom, as a Wald test would need more {unit}s for each coefficient."
        )
