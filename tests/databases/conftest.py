import contextlib
import importlib
import os
import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest
from databases import servers
from databases.stores import ENGINES, Store
from programs import lacking

import onescan
from onescan.postgres.install import install, install_files


@contextlib.contextmanager
def started(server, driver):
    with contextlib.ExitStack() as stack:
        try:
            importlib.import_module(driver)
            running = stack.enter_context(server())
        except (ImportError, servers.NotInstalledError) as error:
            lacking(error)
        yield running


@pytest.fixture(autouse=True)
def no_certificates(monkeypatch):
    """PyMySQL reads the system's for each connection, which costs more than most tests do."""
    monkeypatch.setenv("SSL_CERT_FILE", os.devnull)


@pytest.fixture(scope="session")
def postgres():
    with started(servers.postgres, "psycopg") as server:
        yield Store("postgres", server.url(), server)


@pytest.fixture(scope="session")
def mariadb():
    with started(servers.mariadb, "pymysql") as server:
        yield Store("mysql", server.url(), server)


@pytest.fixture
def sqlite(tmp_path):
    return Store("sqlite", str(tmp_path / "shop.sqlite"))


@pytest.fixture
def duckdb(tmp_path):
    return Store("duckdb", str(tmp_path / "shop.duckdb"))


@pytest.fixture(params=ENGINES)
def store(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def aggregate(postgres):
    """PostgreSQL with the aggregate. The database `bare` is left without it."""
    server = postgres.server
    server.run("CREATE DATABASE bare")
    ((headers,),) = server.run("SELECT setting FROM pg_config WHERE name = 'INCLUDEDIR-SERVER'")
    if not Path(headers, "postgres.h").exists() or not shutil.which("cc"):
        lacking("PostgreSQL's headers or a C compiler are not installed")
    install(postgres.location, server.folder, functions=False)
    return postgres


@pytest.fixture(scope="session")
def python_path(postgres):
    """Where any server of the tests can import onescan from."""
    folders = [Path(onescan.__file__).parents[1], *map(Path, site.getsitepackages())]
    return [readable(one, postgres.server.folder) for one in folders if one.exists()]


@pytest.fixture(scope="session")
def install_command(aggregate, python_path):
    """`onescan postgres install` with its options, to be followed by a URL."""
    options = [f"--folder={aggregate.server.folder}", *(f"--python-path={p}" for p in python_path)]
    return [sys.executable, "-m", "onescan", "postgres", "install", *options]


@pytest.fixture(scope="session")
def spare(aggregate):
    """The bin folder of each spare PostgreSQL."""
    try:
        return {name: servers.spare_postgres(name) for name in ("older", "newest")}
    except servers.NotInstalledError as error:
        lacking(error)


@pytest.fixture(scope="session")
def newest_files(aggregate, spare, python_path):
    """The extension's files for the newest PostgreSQL, in a folder that its servers must search."""
    (folder := aggregate.server.folder / "newest").mkdir()
    return install_files(spare["newest"] / "pg_config", folder, python_path)


@pytest.fixture(scope="session")
def newest(spare, newest_files):
    with servers.postgres(spare["newest"], settings=newest_files.settings) as server:
        server.run("CREATE EXTENSION onescan_functions CASCADE")
        yield Store("postgres", server.url(), server)


@pytest.fixture(scope="session")
def functions(aggregate, install_command):
    """PostgreSQL with the table functions too, added by the command over the earlier install."""
    run = subprocess.run([*install_command, aggregate.location], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    if "onescan.covariance" not in run.stdout:
        lacking(run.stderr)
    return aggregate


@pytest.fixture(scope="module")
def server_session(functions):
    """One connection, since each new one imports onescan anew."""
    with functions.connect() as connection:
        yield connection


def readable(folder, place):
    """The folder, or a copy of it in `place` if the server's own user could not reach it."""
    folder = folder.resolve()
    if os.geteuid() or all(one.stat().st_mode & 0o001 for one in (folder, *folder.parents)):
        return folder
    unused = ("pyspark", "tiledb", "mypy", "polars", "_polars", "sklearn", "statsmodels", "duckdb")

    def skipped(parent, names):
        # Deeper down, the same names are modules that others need.
        return [name for name in names if Path(parent) == folder and name.startswith(unused)]

    def link_or_copy(source, target):
        try:
            os.link(source, target)
        except OSError:
            shutil.copy(source, target)

    return shutil.copytree(folder, place / folder.name, ignore=skipped, copy_function=link_or_copy)
