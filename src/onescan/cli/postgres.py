"""`onescan postgres`: the aggregate and the table functions inside the server."""

from pathlib import Path

from cyclopts import App

app = App(name="postgres", help="Set up onescan inside PostgreSQL.")


@app.command
def install(
    url: str,
    /,
    *,
    folder: Path | None = None,
    python_path: list[Path] | None = None,
    aggregate_only: bool = False,
) -> None:
    """Build the aggregate and add it to a database. Run this on the server's machine.

    Parameters
    ----------
    url
        The database, with a superuser's name. PGPASSWORD or ~/.pgpass may hold the password.
    folder
        Where to put the compiled library, if not with the server's own.
    python_path
        Where the server finds onescan and its dependencies, if not in this environment.
    aggregate_only
        Leave out the PL/Python table functions.
    """
    from onescan.core import progress
    from onescan.core.printable import printable
    from onescan.postgres.install import install

    done = install(url, folder, python_path or (), functions=not aggregate_only)
    print(printable(f"Installed onescan.summarize and onescan.merge in {done.database}."))
    print(printable(f"Their library is {done.library}."))
    if done.no_functions is None:
        print("Installed onescan.covariance, pca, regress, select and models.")
    else:
        progress.note(f"The table functions were not installed. {done.no_functions}")
