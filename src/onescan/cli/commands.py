"""Each command's own options, handed to the library's function of the same name."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

from cyclopts import Parameter

import onescan
from onescan.cli.options import (
    Always,
    Components,
    Folds,
    Json,
    Open,
    Output,
    Paths,
    Response,
    Seed,
    Shared,
    Text,
    Threads,
    Where,
    Word,
    Words,
)

_SHARED, _OUTPUT, _OPEN, _TEXT = Shared(), Output(), Open(), Text()


def summarize(
    data: Paths = None, /, *, folds: Folds = None, seed: Seed = 0, shared: Shared = _SHARED
) -> int:
    """Read a table once, into a summary that the other commands can use."""
    return _fit(onescan.summarize, onescan.Summary, data, shared, folds=folds, seed=seed)


def merge(summaries: list[str], /, *, output: Output = _OUTPUT) -> int:
    """Add saved summaries into the summary of all their rows.

    Args:
        summaries: Files that `summarize -o` wrote.
    """
    from onescan.cli.inputs import merged
    from onescan.cli.outputs import Delivery

    # Run twice, `merge *.onescan -o all.onescan` would count every row twice.
    return Delivery.checked(output, onescan.Summary, inputs=summaries).deliver(merged(summaries))


def pca(
    data: Paths = None,
    /,
    *,
    components: Components = None,
    scale: bool = False,
    shared: Shared = _SHARED,
) -> int:
    """Find principal components.

    Args:
        components: A count, such as 2, or the share of variance to reach, such as 0.95.
        scale: Use the correlation matrix, so that units do not matter.
    """
    return _fit(onescan.pca, onescan.PCA, data, shared, components=components, scale=scale)


def regress(
    data: Paths = None,
    /,
    *,
    y: Response,
    level: float = 0.95,
    folds: Folds = None,
    seed: Seed = 0,
    shared: Shared = _SHARED,
) -> int:
    """Fit a linear regression.

    Args:
        level: The level of the coefficients' intervals.
    """
    own = {"y": y, "level": level, "folds": folds, "seed": seed}
    return _fit(onescan.regress, onescan.Regression, data, shared, **own)


def select(
    data: Paths = None,
    /,
    *,
    y: Response,
    prior: str | None = None,
    model_prior: str | None = None,
    always: Always = None,
    max_size: int | None = None,
    screen: int | None = None,
    screen_rounds: int = 1,
    interactions: bool = False,
    family: str = "gaussian",
    event: Word = None,
    positive: Word = None,
    sampler: str = "auto",
    sweeps: int | None = None,
    burn: int | None = None,
    chains: int = 4,
    seed: Seed = 0,
    folds: Folds = None,
    shared: Shared = _SHARED,
) -> int:
    """Find which variables matter, and how sure that is.

    Args:
        prior: zellner-siow (the default), g:100, g:n, bric, hyper-g:3, hyper-g/n:3, robust,
            eb-local, bic or marin-robert:100.
        model_prior: uniform, bernoulli:0.01 or beta-binomial:1,1. The default favours few
            variables.
        max_size: The most variables in a model.
        screen: Search only this many variables, those most correlated with the response.
        screen_rounds: Screen in this many rounds, each given the clear effects found so far.
        interactions: Search products and squares too.
        family: gaussian, or probit for a response with two values.
        event: For survival times, the column that says whether the event was seen.
        positive: The value that counts as 1, of the event or of a probit response.
        sampler: auto, exact, gibbs or swap.
        sweeps: For each chain, including the burn-in. By default, until the result is accurate.
        burn: The sweeps to discard.
        chains: How many to run.
    """
    own = {name: value for name, value in locals().items() if name not in ("data", "shared")}
    return _fit(onescan.select, onescan.Selection, data, shared, **own)


def sensitivity(
    data: Paths = None,
    /,
    *,
    y: Response,
    priors: Words = None,
    model_priors: Words = None,
    always: Always = None,
    max_size: int | None = None,
    screen: int | None = None,
    screen_rounds: int = 1,
    interactions: bool = False,
    family: str = "gaussian",
    event: Word = None,
    positive: Word = None,
    sampler: str = "auto",
    sweeps: int | None = None,
    burn: int | None = None,
    chains: int = 4,
    seed: Seed = 0,
    shared: Shared = _SHARED,
) -> int:
    """Show how select's answer moves with its priors. The other options are select's.

    Args:
        priors: Priors to try, with spaces between, such as g:10 g:100 default.
        model_priors: Model priors to try. With --priors, every pair is tried.
    """
    own = {name: value for name, value in locals().items() if name not in ("data", "shared")}
    # Not lists, which are names to cut at commas.
    own |= {name: tuple(own[name]) for name in ("priors", "model_priors") if own[name]}
    return _fit(onescan.sensitivity, onescan.Sensitivity, data, shared, **own)


def screen(
    data: Paths = None,
    /,
    *,
    y: Response,
    keep: int,
    always: Always = None,
    rounds: int = 1,
    shared: Shared = _SHARED,
) -> int:
    """Rank variables by their correlation with the response.

    Args:
        keep: How many to keep.
        rounds: Screen in this many rounds, each given the clear effects found so far.
    """
    from pandas import DataFrame

    own = {"y": y, "keep": keep, "always": always, "rounds": rounds}
    return _fit(onescan.screen, DataFrame, data, shared, **own)


def predict(
    model: str,
    data: Paths = None,
    /,
    *,
    interval: float | None = None,
    times: Words = None,
    keep: Words = None,
    where: Where = None,
    threads: Threads = None,
    output: Annotated[Word, Parameter(alias="-o")] = None,
    json: Json = False,
    open: Open = _OPEN,
    text: Text = _TEXT,
) -> None:
    """Apply a saved model to each row: predictions, or a PCA's scores.

    Args:
        model: A file that pca, regress or select saved.
        interval: Add the bounds for a new observation, at a level such as 0.95.
        times: For a survival model, give the chance of outliving each of these, such as 365,730.
        keep: Columns to copy beside the results.
        output: A .csv, .tsv or .parquet file. Without it, CSV goes to standard output.
    """
    from onescan.cli.inputs import Input
    from onescan.cli.predicting import check_destination, deliver_scores, scoring_job

    check_destination(output, json, [model, *(data or ()), *(open.join or ())])
    fitted = onescan.load(model)
    rows = Input.of(data, open, text)
    options = {"where": where, "keep": rows.split(keep), "threads": threads}
    deliver_scores(scoring_job(fitted, interval, times, rows.data, options), output, json)


def show(
    file: str, /, *, sql: str | None = None, table: str = "data", output: Output = _OUTPUT
) -> int:
    """Print a saved summary or model.

    Args:
        file: What a command saved with -o.
        sql: Print instead the SELECT that scores rows, in this dialect: duckdb, postgres, mysql or
            sqlite.
        table: The table that the SELECT reads.
    """
    from onescan.cli.outputs import Delivery
    from onescan.cli.predicting import scoring_select
    from onescan.results.groups import kind_of

    saved = onescan.load(file)
    if sql is None:
        Delivery.checked(output, kind_of(saved), inputs=[file]).deliver(saved)
    elif output != _OUTPUT:
        raise onescan.Error("`sql` prints only the SELECT. Leave out the output options.")
    else:
        print(scoring_select(saved, sql, table))
    return 0


def write(
    file: str, database: str, /, *, table: str, draws: bool = False, replace: bool = False
) -> None:
    """Store a saved summary or model as tables in a database.

    Args:
        file: What a command saved with -o.
        database: A URL, or a SQLite or DuckDB file.
        table: The name for the tables, which also loads it again.
        draws: Store a selection's chain instead.
        replace: Write over tables of that name.
    """
    from onescan.core import progress
    from onescan.core.words import listed

    saved = onescan.load(file)
    if draws and not hasattr(saved, "draws"):
        raise onescan.Error(f"{file} is not one selection, so it has no `draws`.")
    names = onescan.write(saved.draws if draws else saved, database, table, replace=replace)
    progress.note(f"Wrote {listed(names, 20)}.")


def load(database: str, /, *, table: str | None = None, output: Output = _OUTPUT) -> int:
    """Print or save a summary or model that `write` stored in a database.

    Args:
        database: A URL, a SQLite or DuckDB file, or an array that `tiledb store` made.
        table: The name that it was written under. An array needs none.
    """
    from onescan.cli.outputs import Delivery
    from onescan.results.groups import kind_of

    saved = onescan.load(database, table=table)
    return Delivery.checked(output, kind_of(saved), inputs=[database]).deliver(saved)


def _fit(
    function: Callable[..., object], kind: type, data: list[str] | None, shared: Shared, **own: Any
) -> int:
    from onescan.api.recording import with_call
    from onescan.cli.again import command_of
    from onescan.cli.inputs import Input
    from onescan.cli.outputs import Delivery

    delivery = Delivery.checked(shared.output, kind, [*(data or ()), *(shared.open.join or ())])
    table = Input.of(data, shared.open, shared.text)
    given = {name: value for name, value in (vars(shared.read) | own).items() if value is not None}
    lists = {name: table.split(value) for name, value in given.items() if isinstance(value, list)}
    result = function(table.data, **(given | lists))
    return delivery.deliver(with_call(result, command_of(function, data or (), shared, given)))


ALL: Sequence[Callable[..., object]]
ALL = (summarize, merge, pca, regress, select, sensitivity, screen, predict, show, write, load)
