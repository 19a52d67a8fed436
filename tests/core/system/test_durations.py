import pytest

from linkwell_core.errors import InputError
from linkwell_core.system.durations import format_duration, parse_duration


@pytest.mark.parametrize(("text", "seconds"), [("45s", 45), ("20m", 1200), ("1h30m", 5400)])
def test_durations_read_and_print_alike(text, seconds):
    assert (parse_duration(text), format_duration(seconds)) == (seconds, text)


@pytest.mark.parametrize("text", ["20", "", "-5m", "0s", "5 days", "5ms", float("nan"), True])
def test_an_unclear_duration_is_refused(text):
    with pytest.raises(InputError, match="90s, 20m or 2h"):
        parse_duration(text)
