import subprocess

import pytest
from programs import program


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def plink2():
    command = [program("plink2"), "--threads", "1", "--memory", "640"]
    return lambda line: subprocess.run([*command, *line.split()], check=True, capture_output=True)
