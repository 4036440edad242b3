"""The data that selection works on: every candidate, or those that screening keeps."""

from collections.abc import Mapping

from onescan.api.reading import Reading
from onescan.models.candidates import Candidates
from onescan.scan.hold import samples
from onescan.scan.run import Group

_WAY_OUT = "Keep the most promising columns with `screen`, such as screen=2000, or name fewer."


def candidates(
    reading: Reading, *, screen: int | None, rounds: int, interactions: bool, hold: bool = False
) -> Mapping[Group, Candidates]:
    """Each group's candidates. With `hold`, their data is always rows."""
    plan = reading.plan
    data = (
        samples(reading.rows_for("This family"), plan, _WAY_OUT)
        if hold
        else reading.smallest_form(_WAY_OUT)
    )
    fixed = {*plan.responses, *reading.always}
    chosen = tuple(name for name in plan.variables if name not in fixed)
    return {
        group: Candidates(made, chosen, (chosen,) * plan.folds, len(chosen))
        for group, made in data.items()
    }
