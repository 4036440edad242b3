"""What a chain holds. X is the standardised columns, less what the `always` columns explain."""

from typing import NamedTuple

import numpy as np

from onescan.core.arrays import Bools, Floats, Ints
from onescan.models.selection.kernels.bayes_factor import GPrior

# Places in `Model.counts`. WORK is about nanoseconds, and lets a run end without reading a clock.
COLUMNS, MEMBERS, EXTRA_COLUMNS, WORK = range(4)


class Space(NamedTuple):
    """The candidates and their prior. A model's columns are the union of its candidates'.

    Candidate c has `columns[starts[c]:starts[c + 1]]`: one for a number, several for a factor, and
    for a product its parents' and then its own. With several, their square of XᵀX is flattened
    in `blocks` from `block_starts[c]`.
    """

    starts: Ints
    columns: Ints
    blocks: Floats
    block_starts: Ints
    # A factor's columns beyond the first, which do not count towards `max_size`.
    extra_columns: Ints
    # log prior = size_prior[number of candidates in] + the sum of their log_odds.
    log_odds: Floats
    size_prior: Floats
    max_size: int
    max_columns: int


class GramRows(NamedTuple):
    """XᵀX: `stored` whole, or else computed from columns of X, as `StandardisedRows` gives them.

    The table's cell (i, j) is `values[i · row_step + j · column_step]`.
    """

    stored: Floats
    diagonal: Floats
    values: Floats
    row_step: int
    column_step: int
    root_weights: Floats
    offset: Floats
    scale: Floats
    shared: Floats


class Model(NamedTuple):
    """The current model γ, with upperᵀ·upper = X_γᵀX_γ and upperᵀ·zᵀ = X_γᵀy.

    `targets` is Xᵀy for a unit-length y. A prior mean adds a second row, whose fit counts against
    the model: misfit = 1 − ‖z[0]‖² + ‖z[1]‖².
    """

    upper: Floats
    z: Floats
    targets: Floats
    columns: Ints
    # How many of the members hold each column.
    uses: Ints
    members: Ints
    included: Bools
    counts: Ints
    # Where XᵀX is not stored: columns of X, and each of the model's last known slot among them.
    vectors: Floats
    column_in_slot: Ints
    slots: Ints


class Scope(NamedTuple):
    """The candidates that a pass visits, with their columns laid end to end from `starts`.

    A working set keeps its own part of XᵀX in `rows`.
    """

    candidates: Ints
    place_of_candidate: Ints
    starts: Ints
    columns: Ints
    consecutive: bool
    rows: Floats
    row_of_column: Ints
    # For each column, its candidate's prior odds if that has no other column, else 0.
    lone_odds: Floats
    wide_places: Ints
    most_log_odds: float
    # For each candidate that is in, the chance that a swap pass tries to replace it.
    effort: Floats


class Panel(NamedTuple):
    """The look-ahead for the scope's columns `span[0]` up to `span[1]`.

    upperᵀ·w = X_γᵀX; s = diag(XᵀX) − ‖w‖² is what is left of each column, and r = Xᵀy − z·w its
    product with the residual. Adding a column lowers the misfit by r²/s. Rows, like those of
    `upper`, have room to run on to a whole number of lanes.
    """

    w: Floats
    s: Floats
    r: Floats
    span: Ints
    # Where XᵀX is not stored, the span's columns of X.
    vectors: Floats
    # Room to solve for a span of one column.
    column: Floats
    scope: Scope


class Kept(NamedTuple):
    """The leading rows of w for each block of candidates, from one sweep to the next.

    Row a depends only on the model's columns up to a, and those that stay in sink to the front.
    A block's first `counts[block]` rows are for the model that began with `columns[block]`.
    """

    rows: Floats
    columns: Ints
    counts: Ints


class Scratch(NamedTuple):
    square: Floats
    positions: Ints
    order: Ints
    direction: Floats
    weights: Floats
    inverse: Floats
    by_position: Floats
    # A proposal: the candidates that would leave, and then those that would enter.
    move: Ints
    spares: Ints
    earlier_columns: Ints


class Chain(NamedTuple):
    space: Space
    prior: GPrior
    gram: GramRows
    model: Model
    scratch: Scratch
    rng: np.random.Generator
    # Set to 1 from another thread to abandon the work under way.
    stop: Ints
