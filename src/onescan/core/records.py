"""What a saved file holds: the tags and fields of its records. No class decides these.

Changing a tag or a field takes a new VERSION and a step in `migration.py`. `Literal[tag]` stands
for a record with that tag. docs/format.md gives the meanings.
"""

from collections.abc import Hashable, Mapping
from typing import Any, Literal

import numpy as np

from onescan.core.arrays import Floats, Ints

VERSION = 2

_Names = tuple[str, ...]
_SUMMARY: dict[str, dict[str, Any]] = {
    "layout": {
        "numbers": _Names,
        "levels": Mapping[str, _Names],
        "definitions": Mapping[str, tuple[Hashable, ...]],
        "groups": Mapping[str, _Names],
        "orders": Mapping[str, _Names],
        "log_cpm": Mapping[str, int],
        "variants": Literal["variants"] | None,
    },
    "variants": {"names": _Names, "positions": Ints, "words": _Names, "codes": Ints},
    "moments": {"weight": float, "origin": Floats, "offset": Floats, "scatter": Floats},
    "sums": {
        "layout": Literal["layout"],
        "moments": Literal["moments"],
        "fills": Mapping[str, float],
    },
    "tally": {
        "used": int,
        "dropped": int,
        "gaps": Mapping[str, int],
        "imputed": Mapping[str, int],
        "left_out": Mapping[str, str],
        "weights": str | None,
        "remarks": _Names,
        "weight_kind": str | None,
        "weight_sum": float,
        "squared_weights": float,
        "log_weights": float,
        "remark_rows": Mapping[str, int],
    },
    "summary": {
        "sums": Literal["sums"],
        "tally": Literal["tally"],
        "folds": tuple[Literal["sums"], ...],
        "fold_rows": tuple[int, ...],
    },
    "groups": {
        "by": _Names,
        "results": Mapping[Hashable, object],
        "failed": Mapping[Hashable, str],
        "definitions": Mapping[str, tuple[Hashable, ...]],
    },
}
_LINEAR_MODELS: dict[str, dict[str, Any]] = {
    "fitted-columns": {
        "layout": Literal["layout"],
        "weight": float,
        "mean": Floats,
        "squares": Floats,
        "tally": Literal["tally"],
        "imputes": bool,
    },
    "relations": {
        "centre": Floats,
        "starts": Ints,
        "columns": Ints,
        "weights": Floats,
        "tolerances": Floats,
    },
    "linear-map": {
        "layout": Literal["layout"],
        "centre": Floats,
        "weights": Floats,
        "intercept": Floats,
        "outputs": _Names,
        "fills": Mapping[str, float],
        "products": tuple[tuple[int, int], ...],
        "relations": Literal["relations"] | None,
        "effects": Literal["fixed-effects"] | None,
    },
    "fixed-effects": {
        "layout": Literal["layout"],
        "factors": Mapping[str, Literal["absorbed-factor"]],
        "singletons": int,
        "df": int,
        "rank": int,
        "y_squares": float,
    },
    "absorbed-factor": {
        "levels": _Names,
        "n": Floats,
        "values": Floats,
        "sets": Ints,
        "lone": _Names,
    },
    "cross-validation": {"n": Floats, "weights": Floats, "errors": Floats, "null_errors": Floats},
    "held-out-scores": {"n": Floats, "names": _Names, "values": Floats},
    "components": {
        "columns": Literal["fitted-columns"],
        "scaled": bool,
        "variances": Floats,
        "directions": Floats,
        "total": float,
    },
    "pca": {"call": str | None, "fit": Literal["components"], "asked": float | None},
    "linear-fit": {
        "y": str,
        "y_mean": float,
        "y_squares": float,
        "columns": Literal["fitted-columns"],
        "kept": Ints,
        "slopes": Floats,
        "whitener": Floats,
        "unexplained": float,
        "resolution": float,
        "dependencies": Mapping[str, _Names],
        "factor_gains": Mapping[str, tuple[int, float]],
        "validation": Literal["cross-validation"] | None,
        "relations": Literal["relations"] | None,
        "inference": Literal["inference"] | None,
        "grouping": str | None,
        "effects": Literal["fixed-effects"] | None,
    },
    "inference": {
        "errors": str,
        "clusters": Mapping[str, int],
        "covariance": Floats,
        "df": Floats,
        "widening": Floats,
        "model_test": tuple[float, float],
        "factor_tests": Mapping[str, tuple[float, float]],
        "notes": _Names,
        "spans": tuple[Ints, ...],
        "kurtosis": float,
        "one_way": tuple[Floats, ...],
    },
    "regression": {"call": str | None, "fit": Literal["linear-fit"], "level": float},
    "likelihood-fit": {
        "outcome": Literal["outcome"],
        "columns": Literal["fitted-columns"],
        "kept": Ints,
        "at_mean": float,
        "slopes": Floats,
        "sigma": float,
        "covariance": Floats,
        "inference": Literal["inference"] | None,
        "log_likelihood": float,
        "null_log_likelihood": float,
        "saturated_log_likelihood": float,
        "dependencies": Mapping[str, _Names],
        "relations": Literal["relations"] | None,
        "nearly_collinear": _Names,
        "separated": _Names,
        "separating": _Names,
        "rivals": Mapping[str, float],
        "validation": Literal["held-out-scores"] | None,
    },
    "generalized-regression": {
        "call": str | None,
        "fit": Literal["likelihood-fit"],
        "level": float,
    },
}
_SELECTION: dict[str, dict[str, Any]] = {
    "lists": {"sizes": Ints, "items": Ints},
    "inclusion": {"pip": Floats, "mcse": Floats, "rhat": Floats},
    "models": {
        "members": Literal["lists"],
        "listed": int,
        "probability": Floats,
        "weights": Floats,
        "r2": Floats,
    },
    "correlations": {
        "candidates": Ints,
        "widths": Ints,
        "matrix": np.ndarray,
        "factor": np.ndarray,
        "omitted": float,
    },
    "posterior": {
        "names": _Names,
        "estimate": Literal["inclusion"],
        "models": Literal["models"],
        "size_probability": Floats,
        "size_r2": Floats,
        "draws": Ints,
        "chain_lengths": Ints,
        "correlations": Literal["correlations"],
        "partial_r2": Floats,
    },
    "predictive": {
        "linear": Literal["linear-map"],
        "intercepts": Floats,
        "terms": Literal["lists"],
        "slopes": Floats,
        "sigma": Floats,
    },
    "averaged-coefficients": {
        "labels": _Names,
        "mean": Floats,
        "sd": Floats,
        "sigma": float,
        "predictive": Literal["predictive"],
        "binary": _Names,
        "product_names": _Names,
        "term_sds": Floats,
    },
    "outcome": {
        "y": str,
        "family": str,
        "event": str | None,
        "positive": str | None,
        "positives": int,
        "baseline": Floats,
    },
    "selection-method": {
        "prior": str,
        "model_prior": str,
        "candidates": int,
        "max_size": int,
        "sampler": str,
        "models_visited": int,
        "chains": int,
        "sweeps": int,
        "burn": int,
        "seed": int,
        "interrupted": bool,
    },
    "selection-fit": {
        "outcome": Literal["outcome"],
        "always": _Names,
        "n": float,
        "method": Literal["selection-method"],
        "posterior": Literal["posterior"],
        "coefficients": Literal["averaged-coefficients"],
        "doubts": _Names,
        "remarks": _Names,
    },
    "selection": {
        "call": str | None,
        "fit": Literal["selection-fit"],
        "tally": Literal["tally"],
        "method_notes": _Names,
        "files": Mapping[str, Ints],
        "validation": Literal["cross-validation"] | Literal["held-out-scores"] | None,
        "array_width": int,
        "curves": Mapping[str, tuple[str, float, float]],
        "check": Literal["row-check"] | None,
        "variants": Literal["variants"] | None,
    },
    "row-check": {
        "failed": _Names,
        "failing": _Names,
        "adjustments": _Names,
        "design_effect": float,
        "clusters": Mapping[str, tuple[int, float]],
        "grouping": str | None,
    },
    "sensitivity-point": {
        "label": str,
        "method": Literal["selection-method"],
        "pip": Floats,
        "mcse": float,
        "size_probability": Floats,
        "size_r2": Floats,
        "doubts": _Names,
    },
    "sensitivity": {
        "call": str | None,
        "y": str,
        "n": int | float,
        "names": _Names,
        "points": tuple[Literal["sensitivity-point"], ...],
        "check": Literal["row-check"] | None,
        "tally": Literal["tally"],
        "method_notes": _Names,
    },
}
FIELDS = _SUMMARY | _LINEAR_MODELS | _SELECTION


class Record:
    """A tag and its fields, which read as attributes."""

    def __init__(self, tag: str, /, **fields: Any) -> None:
        if fields.keys() != FIELDS[tag].keys():
            raise TypeError(f"{tag} has the fields {[*FIELDS[tag]]}")
        self.tag = tag
        self.fields = {name: fields[name] for name in FIELDS[tag]}

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["fields"][name]
        except KeyError:
            raise AttributeError(name) from None
