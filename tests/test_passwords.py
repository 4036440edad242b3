import traceback

import pandas as pd
import pytest

import onescan
from onescan.core.passwords import without_passwords

SECRET = "hunter" + "2"
PLACES = [f"postgresql://me:{SECRET}@127.0.0.1/x", f"host=127.0.0.1 password={SECRET} dbname=x"]


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("ending", ["", ".csv", ".html"])
def test_a_url_given_as_an_output_file_is_not_repeated(place, ending, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame({"x": [1.0, 2, 4, 5], "y": [1.0, 3, 2, 5]})
    fit, path = onescan.regress(frame, "y"), place + ending
    for write in (
        lambda: fit.save(path),
        lambda: fit.report(path),
        lambda: fit.predict(frame, output=path),
        lambda: onescan.export(fit, path),
        lambda: onescan.load(path),
    ):
        with pytest.raises(onescan.Error) as caught:
            write()
        assert SECRET not in "".join(traceback.format_exception(caught.value))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("postgresql://ann:s3cret@db/shop", "postgresql://ann@db/shop"),
        ("mysql://ann:s3 @c/r#et@db:3306/shop", "mysql://ann@db:3306/shop"),
        (
            "postgres://db:5432/shop?password=s3@cret&sslmode=require",
            "postgres://db:5432/shop?sslmode=require",
        ),
        ("postgresql://db/shop?sslpassword=s3cret&pass%77ord=s3cret", "postgresql://db/shop"),
        ("FROM scan('postgresql://ann:s3cret@db/shop')", "FROM scan('postgresql://ann@db/shop')"),
        ("FROM dblink('host=db password=s3cret')", "FROM dblink('host=db password=***"),
        ("FROM dblink('password=''s3 cret'' host=db')", "FROM dblink('password=*** host=db')"),
        ("sqlite:////data/a.db", "sqlite:////data/a.db"),
        ("at > '12:30' AND mail = 'a@b'", "at > '12:30' AND mail = 'a@b'"),
        ("runs/12:30@lab.csv", "runs/12:30@lab.csv"),
    ],
)
def test_passwords_are_taken_out_of_a_recorded_call(text, expected):
    assert without_passwords(text, runnable=True).startswith(expected)
    assert "cret" not in without_passwords(text, runnable=True)
    assert "cret" not in without_passwords(f"Cannot read {text}".replace("%77", "w"))


@pytest.mark.parametrize(
    "text",
    [
        "ann:s3 cret@db/shop",
        "postgresql:/ann:s3@ cret@db",
        "jdbc:postgresql://ann://s3cret@db",
        "host=db PWD = s3 cret",
        "db:5432/shop?password=s3@cret",
        "ann:s3 token=cret@db",
        "password='s3\ncret'",
        "scram_client_key=s3cret",
    ],
)
def test_a_mistyped_password_is_masked_in_a_message(text):
    masked = without_passwords(f"Cannot read {text}\nTry again.")
    assert "s3" not in masked and "cret" not in masked
    assert masked.startswith("Cannot read ") and masked.endswith("\nTry again.")
