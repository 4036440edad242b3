"""The Python half of the R package. R calls `run` and nothing else."""

import inspect
from collections.abc import Mapping
from typing import Any

import pandas as pd

import onescan
from onescan.core import archive, progress
from onescan.core.messages import option
from onescan.core.names import Names
from onescan.core.options import declared, no_such_option
from onescan.core.printable import printable_lines
from onescan.core.words import counted, listed
from onescan.results.base import check_fitted
from onescan.results.contents import chosen_table
from onescan.results.groups import kind_of, stacked_table
from onescan.scan.classes import folded
from onescan.scan.meanings import evident_positive
from onescan.sources.base import Source
from onescan.sources.options import SourceOptions

from . import wire
from .formula import dot_options, factor_options, names_terms
from .plots import plot
from .results import described, for_r, restored
from .wire import Held

_OPENING = set(declared(SourceOptions))
_PRIORS = {"prior": onescan.MarinRobert, "model_prior": onescan.Bernoulli}


class _Notes(progress.Reporter):
    def __init__(self) -> None:
        self.told: list[str] = []

    def note(self, text: str) -> None:
        self.told.append(for_r(text))


def run(job: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """A mistake comes back as a value, so that R shows no traceback."""
    notes = _Notes()
    arguments = {
        name: one.value if isinstance(one, Held) else one for name, one in arguments.items()
    }
    try:
        with progress.reporting(notes):
            value = _JOBS[job](**arguments)
    except onescan.Error as error:
        return {"error": for_r(error), "kind": type(error).__name__}
    return {"value": wire.encoded(value), "notes": notes.told}


def _fit(
    verb: str,
    data: dict[str, Any],
    options: Any,
    formula: str = "",
    named: Any = (),
    y: Any = None,
    is_dot: bool = False,
) -> object:
    """A `formula` mentions the names `named`, and `is_dot` if it is just `y ~ .`."""
    options = _typed(options)
    table, orders = _opened(data, options), wire.level_orders(data)
    # Expanding a dot into terms takes longer than fitting a wide table.
    if formula and not (is_dot and isinstance(table, Source) and not names_terms(options)):
        options |= factor_options(table, named, orders, options, text_too=verb != "pca")
        return described(getattr(onescan, verb)(table, formula, **options))
    options |= dot_options(table, y, orders, options, text_too=verb != "pca")
    return described(getattr(onescan, verb)(table, y, **options))


def _from_gwas(statistics: dict[str, Any], ld: dict[str, Any], options: Any) -> object:
    return described(onescan.from_gwas(_given(statistics), _given(ld), **_typed(options)))


def _source(data: dict[str, Any], options: Any) -> object:
    return _table(_source_of(data, _typed(options)), [data])


def _join(inputs: list[dict[str, Any]], options: Any) -> object:
    options = _typed(options)
    known = inspect.signature(onescan.join).parameters.keys() - {"first", "others"}
    for name in options.keys() - known:
        raise no_such_option(name, known)
    return _table(onescan.join(*map(_given, inputs), **options), inputs)


def _table(opened: Source, inputs: list[dict[str, Any]]) -> object:
    orders = {name: own for data in inputs for name, own in wire.level_orders(data).items()}
    names = opened.schema.names
    heading = f"{counted(len(names), 'column')} of {opened.title}: {listed(names)}"
    text = printable_lines("\n".join([heading, *map(for_r, opened.remarks())]))
    return {"held": Held(opened, orders), "names": names, "text": text}


def _predict(model: Any, data: dict[str, Any], options: Any) -> object:
    options = _typed(options)
    # Given a frame itself, onescan labels each score with its row's place.
    is_plain = "names" in data and _OPENING.intersection(options) <= {"where"}
    table = _given(data) if is_plain else _opened(data, options)
    if isinstance(model, onescan.PCA):
        scores = model.transform(table, **options)
    elif "times" in options and isinstance(
        model, onescan.Selection | onescan.GeneralizedRegression
    ):
        scores = model.survival(table, **options)
    else:
        scores = model.predict(table, **options)
    if scores is None:
        return None
    scores = pd.DataFrame(scores)
    numbered = scores.index.name is None and scores.index.dtype.kind == "i"
    rows = scores.set_axis(scores.index + 1) if numbered else scores
    keep = "names" in data and options.get("keep")
    kept = Names(wire.texts(data["names"]), "the data").all(keep) if keep else ()
    return {"rows": rows, "numbered": numbered, "kept": kept}


def _combine(operator: str, first: Any, second: Any) -> object:
    return described(first + second if operator == "+" else first - second)


def _plot(model: Any, options: Any, data: dict[str, Any] | None, **how: Any) -> object:
    rows = {} if data is None else {"data": _given(data)}
    return plot(_fitted(model), _typed(options) | rows, **how)


def _stacked(model: Any, table: str | None) -> object:
    rows = stacked_table(model, chosen_table(kind_of(model), table))
    return None if rows is None else rows.set_axis(range(1, len(rows) + 1))


def _fitted(model: Any) -> Any:
    check_fitted(kind_of(model))
    return model


def _test(model: Any, hypotheses: Any, level: Any) -> object:
    test = model.test(hypotheses, level=level)
    members = {name: getattr(test, name) for name in (*test.SCALARS, "contrasts", "notes")}
    return members | {"text": repr(test)}


def _second_level(y: str, labels: list[str]) -> str:
    """glm's rule, unless the order is only the alphabet's and the words say the opposite."""
    first, second = keys = [*map(folded, labels)]
    if first < second and evident_positive(keys) == first:
        raise onescan.Error(
            f"By the order of the levels of {y!r}, {labels[1]!r} would count as 1, and not "
            f"{labels[0]!r}. Say which does, with {option('positive')}."
        )
    return labels[1]


_JOBS: dict[str, Any] = {
    "fit": _fit,
    "predict": _predict,
    "combine": _combine,
    "test": _test,
    "second_level": _second_level,
    "from_gwas": _from_gwas,
    "source": _source,
    "join": _join,
    "plot": _plot,
    "doubles": wire.Doubles,
    "restore": restored,
    "stacked": _stacked,
    "matrix": lambda model, kind: getattr(model, kind)(),
    "load": lambda path: described(onescan.load(path)),
    "save": lambda model, path: model.save(path),
    "report": lambda model, path: _fitted(model).report(path),
    "export": lambda model, path, table: onescan.export(model, path, table),
}


def _typed(options: Any) -> dict[str, Any]:
    """R has no scalars and writes whole numbers as doubles. Its empty list is not a mapping."""
    typed = {name: _value(value) for name, value in dict(options).items()}
    for name, kind in _PRIORS.items():
        if isinstance(fields := typed.get(name), Mapping):
            if not fields.keys() <= kind.__annotations__.keys():
                raise onescan.Error(
                    f"As a list, {option(name)} takes {listed(kind.__annotations__)}."
                )
            typed[name] = kind(**fields)
    return typed


def _value(value: Any) -> object:
    if isinstance(value, list):
        return [*map(_value, value)]
    if isinstance(value, dict):
        if "table" in value:
            return _given(value["table"])
        return {name: _value(item) for name, item in dict(value["mapping"]).items()}
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _given(data: dict[str, Any]) -> Any:
    if "held" in data:
        return data["held"].value
    return wire.table_of(data) if "names" in data else data["location"]


def _opened(data: dict[str, Any], options: dict[str, Any]) -> Any:
    """The summary or table. The options that open it leave `options`."""
    opening = {name: options.pop(name) for name in _OPENING.intersection(options)}
    if "names" in data or not archive.is_saved(_given(data)):
        return _source_of(data, opening)
    if opening:
        raise onescan.Error(f"A summary has no rows, so {listed(opening)} cannot apply.")
    return archive.loaded(_given(data))


def _source_of(data: dict[str, Any], opening: dict[str, Any]) -> Source:
    if "sparse" in data and opening.pop("transposed", False):
        return onescan.source(wire.sparse_of(data, transposed=True), **opening)
    # A matrix's columns are all genes, and a response beside it is none.
    is_counts = opening.get("log_cpm") and ("is_matrix" in data or "beside" in data)
    if is_counts and not opening.get("transposed") and opening.get("genes", "*") == "*":
        opening["genes"] = wire.texts(data["names"])
    return onescan.source(_given(data), **opening)
