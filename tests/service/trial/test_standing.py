"""A batch's log, matched in NumPy, is what the subqueries of `service.trial.log` give point by point."""

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sqlalchemy import select

from service.storage.schema import decisions, deliveries, outcomes
from service.trial.log import CANCELLED, LATEST_DELIVERY, STANDS, read_points
from service.trial.standing import Standing
from tests.service.driver import on

POINT = st.fixed_dictionaries(
    {
        "participant": st.integers(1, 2),
        "date": st.integers(0, 1).map(on),
        "component": st.just(0),
        "slot": st.integers(1, 2),
    }
)
DECIDED = {"available": True, "context": "{}", "probability": 0.5, "study_version": 1}
ROWS = st.one_of(
    st.tuples(st.just(decisions), st.fixed_dictionaries({"fallback": st.booleans(), "action": st.integers(0, 2)})),
    st.tuples(st.just(outcomes), st.fixed_dictionaries({"value": st.none() | st.floats(0, 9)})),
    st.tuples(
        st.just(deliveries), st.fixed_dictionaries({"delivered": st.none() | st.booleans(), "cancelled": st.booleans()})
    ),
)


def test_any_log_stands_as_it_does_point_by_point(api):
    api.enrol("ann")
    api.enrol("bob")

    @settings(suppress_health_check=[HealthCheck.too_slow], max_examples=25)
    @given(st.lists(st.tuples(POINT, ROWS), max_size=30) | st.lists(st.tuples(POINT, ROWS), min_size=25, max_size=40))
    def check(log):
        with api.trial.database.writing() as connection:
            for table in (decisions, outcomes, deliveries):
                connection.execute(table.delete())
            decided = set()
            for revision, (point, (table, values)) in enumerate(log):
                row = point | values | {"revision": revision, "created_at": 0}
                if table is not decisions:
                    connection.execute(table.insert(), row)
                elif (key := (*(point[name] for name in sorted(point)), values["fallback"])) not in decided:
                    decided.add(key)
                    connection.execute(table.insert(), row | DECIDED)
            batch = Standing(connection, [2, 1])
            found = batch.points(decisions.c.revision)
            batch.add_deliveries(found)
            points = read_points(connection, [1, 2])
            told = select(decisions.c.action, LATEST_DELIVERY, CANCELLED).where(STANDS)
            told = connection.execute(told.order_by(*decisions.primary_key)).all()

        assert found.revision.tolist() == [point.revision for point in points]
        np.testing.assert_array_equal(found.outcome, np.array([point.outcome for point in points], float))
        assert found.replaced_action.tolist() == [
            -1 if p.replaced_action is None else p.replaced_action for p in points
        ]
        assert found.delivered.tolist() == [shown is not False if sent else -1 for sent, shown, _ in told]
        assert found.cancelled.tolist() == [cancelled if sent else -1 for sent, _, cancelled in told]

    check()
