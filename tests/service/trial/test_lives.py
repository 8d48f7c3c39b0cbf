import pytest

from tests.service.trial.lives import STUDY, Life


@pytest.mark.parametrize(("backend", "seeds"), [("sqlite", range(4)), ("postgresql", [7])])
def test_nothing_is_sent_while_stopped_and_nothing_shown_is_lost(start, new_database, seeds):
    lives = [Life(start(STUDY, rehearsal=False, url=new_database()), seed).live(steps=100) for seed in seeds]
    assert any(life.followed and life.stopped_points and life.ahead for life in lives)
