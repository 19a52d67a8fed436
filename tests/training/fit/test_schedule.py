import pytest

from linkwell_training.fit.schedule import Schedule


def test_the_rate_rises_to_its_peak_and_falls_to_zero_at_the_last_step():
    schedule = Schedule(max_steps=1000, start=0, deadline=None)
    rates = [schedule.rate(step, now=1e9) for step in range(1000)]
    assert rates[:100] == sorted(rates[:100])
    assert rates[100:] == sorted(rates[100:], reverse=True)
    assert (rates[0], max(rates), rates[-1]) == pytest.approx((0, 1, 0), abs=0.01)
    assert min(rates) > 0


def test_the_nearer_bound_sets_the_pace():
    schedule = Schedule(max_steps=1000, start=10, deadline=110)
    assert schedule.progress(100, now=60) == 0.5
    assert schedule.progress(800, now=60) == 0.8
    assert (schedule.progress(1, now=110), schedule.rate(1, now=110)) == (1, 0)


def test_a_stall_lowers_the_rate_to_zero_and_ends_early():
    schedule = Schedule(max_steps=1000, start=0, deadline=None)
    before = schedule.rate(200, 0)
    schedule.stall(200, cool_down_steps=200)
    assert schedule.rate(200, 0) == before
    assert schedule.rate(399, 0) < before / 20
    assert schedule.progress(399, 0) < schedule.progress(400, 0) == 1
