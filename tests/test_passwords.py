import traceback

import pandas as pd
import pytest

import onescan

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
