import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from linkwell_core.errors import ModelError
from linkwell_core.ranking.table import Table
from linkwell_core.ranking.top_k import NOTHING
from linkwell_serving.backends import sieve
from linkwell_serving.backends.flat import CpuFlat, FlatSearch
from linkwell_serving.backends.scan import Scan


def brute_force(table, vectors, k, is_barred):
    scores = np.where(is_barred, -np.inf, vectors.astype(float) @ table.T)
    scores = np.pad(scores, ((0, 0), (0, k)), constant_values=-np.inf)
    order = np.argsort(-scores, axis=1, kind="stable")[:, :k]
    best = np.take_along_axis(scores, order, 1)
    return np.where(best == -np.inf, -1, order), best


@pytest.mark.parametrize("is_scan", [True, False], ids=["scan", "flat"])
@given(
    seed=st.integers(0, 10**6),
    rows=st.sampled_from([1, 15, 17, 65, 300, 34_000]),
    width=st.sampled_from([1, 2, 7, 33]),
    queries=st.integers(1, 8),
    k=st.sampled_from([1, 10, 96, 400]),
    barred=st.sampled_from([0, 0.02, 0.99, 1]),
    filtered=st.sampled_from([None, 0.5, 1]),
    largest=st.sampled_from([0, 1, 500]),
)
def test_whole_numbers_give_brute_force_with_its_ties(
    is_scan, seed, rows, width, queries, k, barred, filtered, largest
):
    rng = np.random.default_rng(seed)
    table, vectors = (
        rng.integers(-largest, largest + 1, (count, width)).astype(np.float32)
        for count in (rows, queries)
    )
    is_barred = rng.random((queries, rows)) < barred
    excluded = np.divmod(np.flatnonzero(is_barred), rows)
    search = Scan(Table(table)) if is_scan else FlatSearch(table, CpuFlat(table, 1))
    passing = filtered and rng.random((queries, rows)) >= filtered
    found = search.search(vectors, k, excluded, passing)
    is_barred |= ~passing if filtered else False
    for ours, theirs in zip(found, brute_force(table, vectors, k, is_barred), strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("case", ["near twins", "uneven rows", "uneven columns", "wide"])
def test_differences_far_below_8_bits_still_decide(case):
    rng = np.random.default_rng(0)
    table, vectors = (rng.normal(size=(n, 2001 if case == "wide" else 40)) for n in (2000, 9))
    if case == "near twins":
        table = table[np.arange(2000) % 5] + 1e-3 * table
    elif case == "uneven rows":
        table *= 10 ** rng.uniform(-6, 6, (2000, 1))
    elif case == "uneven columns":
        table = table * 10 ** rng.uniform(-4, 2, 40) + 3
    else:  # every product as large as it can be
        table, vectors = np.sign(table), np.sign(table[:9])
    table, vectors = table.astype(np.float32), vectors.astype(np.float32)
    _, scores = Scan(Table(table)).search(vectors, 20, NOTHING)
    np.testing.assert_allclose(scores, brute_force(table, vectors, 20, False)[1], rtol=5e-6)
    norms, passing = np.linalg.norm(table, axis=1), np.arange(2000) % 3 > 0
    near = Scan(Table(table)).near(vectors[0], 20, passing, norms)
    assert {*brute_force(table / norms[:, None], vectors[:1], 20, ~passing)[0][0]} <= {*near}
    assert passing[near].all() and (len(near) < 200 or case not in ("uneven columns", "wide"))


def test_the_batch_changes_no_bit():
    table, vectors = np.random.default_rng(0).normal(size=(2, 500, 21)).astype(np.float32)
    search = Scan(Table(table))
    together = search.search(vectors[:70], 5, (np.arange(70), np.arange(70)))
    for at in range(70):
        alone = search.search(vectors[at : at + 1], 5, (np.array([0]), np.array([at])))
        assert [a.tolist() for a in alone] == [t[at : at + 1].tolist() for t in together]


@pytest.mark.parametrize("row", [0, 9999])
def test_a_table_that_is_not_finite_is_refused(row):
    table = np.ones((10_000, 2), np.float32)
    table[row, 1] = np.nan
    with pytest.raises(ModelError, match="NaN"):
        Scan(Table(table)).search(table[:1], 1, NOTHING)


def test_no_two_neighbouring_codes_overflow_a_processor_without_vnni():
    codes, scales = sieve.coded(weights := np.random.default_rng(0).normal(size=(41, 500)))
    assert 120 < np.abs(codes[:40:2].astype(int) + codes[1::2]).max() <= 2**15 // 255
    assert (np.abs(codes * scales - weights) <= scales * 0.501).all()
