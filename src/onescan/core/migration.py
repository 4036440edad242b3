"""From the fields that an earlier format stored for a tag to those of the present one."""

from typing import Any

import numpy as np

from onescan.core.arrays import Ints
from onescan.core.fields import conformed
from onescan.core.record_validation import validated

Fields = dict[str, Any]


def migrated(tag: str, fields: Fields, version: int) -> Fields:
    if version < 2 and tag == "layout":
        fields = fields | {"definitions": {}, "groups": {}, "orders": {}, "variants": None}
        fields = fields | {"log_cpm": {}}
    if version < 2 and tag == "groups":
        fields = fields | {"definitions": {}}
    if version < 2 and tag == "posterior":
        fields = _posterior_from_1(fields)
    if version < 2 and tag in ("linear-fit", "linear-map"):
        fields = fields | {"relations": None}  # They cannot be recovered, so no row is checked.
        fields = fields | {"effects": None}
    if version < 2 and tag == "tally":  # Every weight was a count.
        kind = None if fields["weights"] is None else "counts"
        fields = fields | {"weight_kind": kind, "weight_sum": 0.0, "squared_weights": 0.0}
        fields = fields | {"log_weights": 0.0, "remark_rows": {}}
    if version < 2 and tag == "summary":
        fields = fields | {"fold_rows": ()}
    if version < 2 and tag == "cross-validation":
        fields = fields | {"n": fields["weights"]}
    if version < 2 and tag == "linear-fit":
        fields = fields | {"inference": None, "grouping": None}  # Its errors were classical.
    if version < 2 and tag in ("selection", "sensitivity"):
        fields = fields | {"check": None}
    if version < 2 and tag == "selection":
        fields = fields | {"curves": {}, "variants": None}
    if version < 2 and tag == "averaged-coefficients":
        fields = fields | {"term_sds": np.empty(0)}
    if version < 2 and tag == "outcome":
        family = "lognormal" if fields["family"] == "survival" else fields["family"]
        fields = fields | {"family": family, "baseline": np.empty((2, 0))}
    return fields


def _posterior_from_1(fields: Fields) -> Fields:
    """Format 1 has the correlations of 600 leaders. Any other candidate could be in a set."""
    leaders = conformed(fields.pop("leaders"), Ints)
    correlations = {
        "candidates": leaders,
        "widths": np.ones(len(leaders), np.int8),
        "matrix": fields.pop("correlation"),
        "factor": np.empty((0, 0), np.float32),
        "omitted": float(np.delete(fields["estimate"].pip, leaders).sum()),
    }
    return fields | {
        "correlations": validated("correlations", correlations),
        "partial_r2": np.empty(0),
    }
