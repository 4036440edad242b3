"""The chains' draws in the form that ArviZ reads."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from onescan.core import memory, progress
from onescan.core.arrays import Ints
from onescan.core.errors import Error
from onescan.core.extras import import_extra
from onescan.core.messages import option
from onescan.core.names import Names
from onescan.core.words import counted
from onescan.models.selection.posterior.inclusion import Posterior

if TYPE_CHECKING:
    from arviz import InferenceData
    from xarray import DataTree

_DEFAULT_VARIABLES = 100


def arviz_data(
    posterior: Posterior, variables: str | Iterable[str] | None
) -> "DataTree | InferenceData":
    """ArviZ's container, whose `posterior` group has `included`, `model_size` and `r2`."""
    if not len(posterior.draws):
        raise Error(
            "There are no draws, as every model was scored exactly. To run chains instead, select "
            f"with {option('sampler', 'swap')}."
        )
    arviz, xarray = import_extra("arviz", "arviz"), import_extra("xarray", "arviz")
    places, (chains, drawn) = _places(posterior, variables), _equal_chains(posterior)
    job = f"A table of {counted(drawn.size, 'draw')} by {counted(len(places), 'variable')}"
    memory.require(2.0 * len(posterior.draws) * len(places), job, "Name fewer variables.")
    each_draw = ("chain", "draw")
    included = posterior.models.marks(places).T[drawn].view(np.int8)
    group = xarray.Dataset(
        {
            "included": ((*each_draw, "predictor"), included),
            "model_size": (each_draw, posterior.models.sizes[drawn].astype(np.int64)),
            "r2": (each_draw, posterior.r2[drawn]),
        },
        {
            "chain": chains,
            "draw": np.arange(drawn.shape[1]),
            "predictor": [posterior.names[at] for at in places],
        },
        {"inference_library": "onescan"},
    )
    if arviz.__version__.startswith("0."):  # ArviZ 1 does not run on Python 3.11.
        return arviz.InferenceData(posterior=group)
    return xarray.DataTree.from_dict({"posterior": group})


def _places(posterior: Posterior, variables: str | Iterable[str] | None) -> Ints:
    if variables is not None:
        wanted = Names(posterior.names, "the selection").all(variables)
        if not wanted:
            raise Error("`variables` is empty. Name some, or leave it out for the likeliest.")
        return pd.Index(posterior.names).get_indexer(pd.Index(wanted))
    if len(posterior.names) > _DEFAULT_VARIABLES:
        progress.note(
            f"Exported the {_DEFAULT_VARIABLES} likeliest of {len(posterior.names):,} "
            "variables. Name others in `variables`."
        )
    return np.argsort(-posterior.pip, kind="stable")[:_DEFAULT_VARIABLES]


def _equal_chains(posterior: Posterior) -> tuple[Ints, Ints]:
    """The chains kept, and their models as chains × draws.

    Padding would make ArviZ's diagnostics NaN, so interrupted chains are cut to the one length
    that keeps the most draws. Any shorter chain is left out.
    """
    lengths = posterior.chain_lengths.astype(np.int64)
    rising, starts = np.sort(lengths), np.cumsum(lengths) - lengths
    length = int(rising[np.argmax(rising * np.arange(len(rising), 0, -1))])
    chains = np.flatnonzero(lengths >= length)
    if rising[0] < rising[-1]:
        progress.note(
            f"The chains differ in length. Exported the first {counted(length, 'draw')} "
            f"of {len(chains)} of the {len(lengths)}."
        )
    return chains, posterior.draws[starts[chains, None] + np.arange(length)]
