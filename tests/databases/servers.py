"""Database servers for tests and benchmarks, each on loopback in its own temporary folder."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

PASSWORD = "s3cr3t/Zq@xv#"


class NotInstalledError(Exception):
    pass


@dataclass
class Server:
    scheme: str
    user: str
    port: int
    # Readable by the server's user, as the checkout may not be.
    folder: Path

    def url(self, database="shop", user=None, password=PASSWORD):
        login = f"{user or self.user}:{quote(password, safe='')}"
        return f"{self.scheme}://{login}@127.0.0.1:{self.port}/{database}"

    def connect(self, database="shop", autocommit=True):
        if self.scheme == "postgresql":
            import psycopg

            return psycopg.connect(self.url(database), autocommit=autocommit)
        import pymysql

        return pymysql.connect(
            host="127.0.0.1",
            port=self.port,
            user=self.user,
            password=PASSWORD,
            database=database,
            autocommit=autocommit,
        )

    def run(self, statement, database="shop"):
        with self.connect(database) as connection, connection.cursor() as cursor:
            cursor.execute(statement)
            return list(cursor.fetchall()) if cursor.description else None


def program(name):
    folders = [*sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True), "/usr/sbin"]
    found = shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    if found is None:
        raise NotInstalledError(f"{name} is not installed")
    return found


@contextlib.contextmanager
def postgres():
    initdb, daemon = program("initdb"), program("postgres")
    with _place("postgresql", "postgres") as (server, launch):
        data, secret = server.folder / "data", server.folder / "password"
        secret.write_text(PASSWORD)
        secret.chmod(0o644)
        # SCRAM is slow by design, and the tests connect a thousand times.
        setup = [initdb, "-D", data, "-U", "postgres", "-A", "md5", "--pwfile", secret]
        _finish(launch([*setup, "-E", "UTF8", "--no-locale", "--no-sync"]), server)
        options = ["-p", str(server.port), "-h", "127.0.0.1", "-k", "", "-F"]
        with _serving(launch([daemon, "-D", data, *options]), server, "postgres", signal.SIGQUIT):
            yield server


@contextlib.contextmanager
def mariadb(*settings):
    install, daemon = program("mariadb-install-db"), program("mariadbd")
    with _place("mariadb", "tester") as (server, launch):
        folder = server.folder
        common = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=16M"]
        common += [
            "--innodb-flush-log-at-trx-commit=0",
            "--innodb-file-per-table=0",
            "--sync-frm=0",
            *settings,
        ]
        _finish(launch([install, *common, "--skip-test-db"]), server)
        start = folder / "start.sql"
        account = f"tester@'%' IDENTIFIED BY '{PASSWORD}'"
        start.write_text(f"GRANT ALL ON *.* TO {account} WITH GRANT OPTION;\n")
        start.chmod(0o644)
        options = [
            f"--port={server.port}",
            "--bind-address=127.0.0.1",
            "--skip-name-resolve",
            f"--socket={folder}/socket",
            f"--init-file={start}",
            "--character-set-server=utf8mb4",
        ]
        with _serving(launch([daemon, *common, *options]), server, None, signal.SIGKILL):
            yield server


@contextlib.contextmanager
def _place(scheme, user):
    """A folder and a free port, and a way to start programs there. Servers refuse to be root."""
    with tempfile.TemporaryDirectory(prefix=f"onescan-{scheme}-") as name:
        folder, account = Path(name), {}
        folder.chmod(0o755)
        if os.geteuid() == 0:
            shutil.chown(folder, "nobody")
            account = {"user": "nobody", "group": "nogroup", "extra_groups": []}
        with socket.socket() as held, (folder / "log").open("w") as log:
            # Bound but not listening, the port is given to no one else, yet the server may take it.
            held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            held.bind(("127.0.0.1", 0))
            port = held.getsockname()[1]
            where = {"cwd": folder, "env": {"PATH": os.defpath, "LANG": "C.UTF-8"}}

            def launch(command):
                return subprocess.Popen(command, stdout=log, stderr=log, **where, **account)

            yield Server(scheme, user, port, folder), launch


def _finish(process, server):
    assert process.wait() == 0, (server.folder / "log").read_text()


@contextlib.contextmanager
def _serving(process, server, first_database, stop_signal):
    try:
        deadline = time.monotonic() + 120
        while True:
            try:
                server.run("CREATE DATABASE shop", first_database)
                break
            except Exception as error:
                if process.poll() is not None or time.monotonic() > deadline:
                    raise AssertionError((server.folder / "log").read_text()) from error
                time.sleep(0.1)
        yield
    finally:
        process.send_signal(stop_signal)
        process.wait()
