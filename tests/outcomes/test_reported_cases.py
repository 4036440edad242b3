"""Tables as trials and registries code them, from the file to the result."""

import io

import numpy as np
import pandas as pd
import pytest
from folders import STUDIES
from numpy.testing import assert_allclose
from outcomes.r_fits import from_r

import onescan
from onescan.cli import run


def test_cdisc_censoring_is_asked_about(capsys):
    path = STUDIES / "adtte.csv"
    assert run(["select", str(path), "-y", "time", "--event", "CNSR"]) != 0
    assert "--positive 0" in capsys.readouterr().err
    found = onescan.select(path, "time", event="CNSR", positive=0, family="lognormal")
    assert found.events == 154
    assert found.coefficients["mean"]["x0"] == pytest.approx(0.574, abs=0.02)  # survreg


def test_days_to_death_alone_are_refused():
    path, roles = STUDIES / "days_to_death.csv", {"event": "vital_status", "sweeps": 20}
    with pytest.raises(onescan.Error, match="missing in 46 of the 46 censored rows"):
        onescan.select(path, "days_to_death", "x*", **roles)
    deaths = onescan.select(path, "days_to_death", "x*", where="vital_status = 'Dead'", **roles)
    assert deaths.n == deaths.events == 154


def test_a_transplant_is_censored():
    pbc = pd.read_csv(io.StringIO(from_r("write.csv(pbc)")))
    roles = {"event": "status", "positive": 2, "family": "lognormal"}
    found = onescan.select(pbc, "time", ["age", "bili", "albumin"], **roles)
    assert_allclose(found.coefficients["mean"], [7.096, -0.0324, -0.130, 0.885], rtol=0.03)


@pytest.mark.parametrize("family", ["probit", "logistic"])
def test_cancer_counts_as_one(family):
    table = pd.read_csv(STUDIES / "cancer_control.csv")
    found, means = onescan.select(table, "dx", family=family), table.groupby("dx").gene.mean()
    assert found.positive == "cancer"
    assert np.sign(found.coefficients["mean"]["gene"]) == np.sign(means.cancer - means.control)


def test_a_sas_zero_is_a_zero():
    table = pd.read_csv(STUDIES / "adtte.csv")
    zero, tiny = (
        onescan.select(
            table.assign(time=table.time.mask(table.index < 3, value)),
            "time",
            event="CNSR",
            positive=0,
            sweeps=100,
        )
        for value in (0, 5.4e-79)
    )
    pd.testing.assert_frame_equal(tiny.coefficients, zero.coefficients)
