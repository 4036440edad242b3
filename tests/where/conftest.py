from databases.conftest import duckdb, mariadb, no_certificates, postgres, sqlite  # noqa: F401
