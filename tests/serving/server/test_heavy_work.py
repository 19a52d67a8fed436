import sys

from linkwell_serving.server.heavy_work import heavy_work


def test_threads_switch_often_until_the_last_of_overlapping_work_ends():
    usual, first, second = sys.getswitchinterval(), heavy_work(), heavy_work()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert sys.getswitchinterval() < usual / 10
    second.__exit__(None, None, None)
    assert sys.getswitchinterval() == usual
