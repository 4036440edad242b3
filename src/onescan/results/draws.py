"""The chains' draws, held as indices into the list of distinct models."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, SupportsIndex, overload

import numpy as np
import pandas as pd

from onescan.core import memory
from onescan.core.arrays import Ints
from onescan.core.errors import Error
from onescan.core.messages import option
from onescan.core.names import Names
from onescan.core.words import counted
from onescan.models.selection.posterior.inclusion import Posterior
from onescan.output.arviz import arviz_data
from onescan.scan.options import Columns

if TYPE_CHECKING:
    from arviz import InferenceData
    from xarray import DataTree

_EXACT = f"This selection is exact, so it has none. Ask for {option('sampler', 'swap')}."


class NoSuchDrawError(Error, IndexError):
    """Also an `IndexError`, which is what ends a loop over the draws."""


@dataclass(frozen=True, eq=False, repr=False)
class Draws:
    """The models drawn after burn-in, one chain after another. An exact selection has none.

    `len(draws)` counts them. `draws[i]` is a tuple of the variables in one model, and
    `draws[i:j]` a list of such tuples.
    """

    posterior: Posterior

    def __len__(self) -> int:
        return len(self.posterior.draws)

    @overload
    def __getitem__(self, draw: SupportsIndex) -> tuple[str, ...]: ...

    @overload
    def __getitem__(self, draw: slice) -> list[tuple[str, ...]]: ...

    def __getitem__(self, draw: SupportsIndex | slice) -> tuple[str, ...] | list[tuple[str, ...]]:
        try:
            places = range(len(self))[draw]
        except IndexError:
            why = f"There are {len(self):,}, from 0." if len(self) else _EXACT
            raise NoSuchDrawError(f"There is no draw {draw}. {why}") from None
        except (TypeError, ValueError):
            raise Error(
                f"Choose draws by a whole number or a slice, not {draw!r}. "
                "For a variable's draws, use indicators()."
            ) from None
        return [*map(self._names, places)] if isinstance(places, range) else self._names(places)

    def _names(self, draw: int) -> tuple[str, ...]:
        members = self.posterior.models.take(self.posterior.draws[[draw]])
        return tuple(self.posterior.names[at] for at in members.items)

    @property
    def chain(self) -> Ints:
        """Each draw's chain, from 0."""
        return np.repeat(np.arange(len(self.posterior.chain_lengths)), self.posterior.chain_lengths)

    @property
    def sweep(self) -> Ints:
        """Each draw's sweep within its chain, from 0 at the end of the burn-in."""
        lengths = self.posterior.chain_lengths.astype(np.int64)
        return np.arange(len(self)) - np.repeat(np.cumsum(lengths) - lengths, lengths)

    @property
    def sizes(self) -> Ints:
        """Each draw's number of variables."""
        return self.posterior.models.sizes[self.posterior.draws].astype(np.int64)

    def indicators(self, variables: Columns = None) -> pd.DataFrame:
        """The inclusion indicators γ of each draw.

        Args:
            variables: Names or shell patterns. By default, every candidate.

        Returns:
            Booleans, with a column for each variable, indexed by `chain` and `sweep`.
        """
        names = self.posterior.names
        wanted = names if variables is None else Names(names, "the selection").all(variables)
        job = f"A table of {counted(len(self), 'draw')} by {counted(len(wanted), 'variable')}"
        hint = "Name fewer variables, or use to_frame()."
        memory.require(3.0 * len(self) * len(wanted), job, hint)
        marks = self.posterior.models.marks(pd.Index(names).get_indexer(pd.Index(wanted)))
        index = pd.MultiIndex.from_arrays([self.chain, self.sweep], names=["chain", "sweep"])
        return pd.DataFrame(marks[:, self.posterior.draws].T, index, list(wanted))

    def to_frame(self) -> pd.DataFrame:
        """The draws in long form.

        Returns:
            The columns `chain`, `sweep` and `variable`, with a row for each variable in each
            draw. A draw of the empty model has one row, whose `variable` is missing.
        """
        drawn = self.posterior.models.take(self.posterior.draws)
        rows = np.maximum(drawn.sizes, 1)
        codes = np.full(rows.sum(), -1)
        codes[np.repeat(drawn.sizes > 0, rows)] = drawn.items
        variables = pd.Series(self.posterior.names).reindex(codes).array
        chain, sweep = np.repeat(self.chain, rows), np.repeat(self.sweep, rows)
        return pd.DataFrame({"chain": chain, "sweep": sweep, "variable": variables})

    def to_arviz(self, variables: Columns = None) -> "DataTree | InferenceData":
        """The draws for ArviZ, which the `arviz` extra installs.

        Args:
            variables: Names or shell patterns. By default, the 100 most probable variables.

        Returns:
            A `DataTree`, or before ArviZ 1 an `InferenceData`. Its `posterior` group has the
            indicators `included`, `model_size` and `r2`.
        """
        return arviz_data(self.posterior, variables)

    def __repr__(self) -> str:
        chains = counted(len(self.posterior.chain_lengths), "chain")
        return f"<{counted(len(self), 'draw')} in {chains}>"
