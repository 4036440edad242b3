"""The posterior of g for many models at once."""

from onescan.core.arrays import Floats, Ints
from onescan.models.selection.kernels.evidence import (
    Evidence,
    draw_shrinkage,
    log_evidence,
    shrinkage,
)
from onescan.models.selection.kernels.jit import kernel
from onescan.models.selection.kernels.pointers import by_address


@kernel
def describe(prior: Evidence, ks: Ints, misfits: Floats, uniforms: Floats, out: Floats) -> None:
    """For each model: its `log_evidence`, then its `shrinkage` or, given uniforms, a draw of it."""
    shared = by_address(prior)
    for at in range(len(ks)):
        row, k, misfit = out[at], ks[at], misfits[at]
        row[0] = log_evidence(shared, k, misfit)
        if len(uniforms):
            row[1], row[2], row[3] = draw_shrinkage(shared, k, misfit, uniforms[at])
        else:
            row[1], row[2], row[3], row[4] = shrinkage(shared, k, misfit)
