"""Repeats are dropped as they are read, and running out of memory is no fault of the file."""

import gzip
import json
import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.compute
import pyarrow.parquet
import pyoxigraph
import pytest

from linkwell_core.errors import InputError
from linkwell_core.graph import sorting
from linkwell_core.graph.vocabulary import Vocabulary
from linkwell_core.io import names, rdf
from linkwell_core.io.labels import read_labels
from linkwell_core.io.opening import files
from linkwell_core.io.opening.inputs import as_input
from linkwell_core.io.pairs import read_pairs
from linkwell_core.io.report import Report
from linkwell_core.io.sources import read_source

LINES = {
    "columns.tsv": ("head\trelation\ttail\n", "{}\t{}\t{}\n".format),
    "rows.csv": ("", '"{}",{},{}\n'.format),
    "f.jsonl": ("", lambda *fact: json.dumps(fact) + "\n"),
    "f.nt": ("", "<{}> <{}> <{}> .\n".format),
    "export.csv": (":START_ID,:TYPE,:END_ID\n", "{},{},{}\n".format),
}


def save(path, rows):
    if path.suffix == ".parquet":
        table = pa.table([*zip(*rows, strict=True)], ["head", "relation", "tail"])
        pyarrow.parquet.write_table(table, path, row_group_size=500)
    else:
        header, line = LINES[path.name]
        path.write_text(header + "".join(line(*row) for row in rows))
    return path


@pytest.mark.parametrize("name", [*LINES, "f.parquet"])
def test_repeats_are_dropped_as_they_come_and_the_order_is_kept(tmp_path, monkeypatch, name):
    count = 200_000 if name == "f.parquet" else 5000  # several of Arrow's batches
    drawn = np.random.default_rng(0).integers(4, size=(count, 3)).tolist()
    rows = [(f"u:a{h}", f"u:r{r}", f"u:a{t}") for h, r, t in drawn] + [("u:a0", "u:r0", "u:last")]
    sizes, sift = [], sorting.without_repeats
    monkeypatch.setattr(
        sorting, "without_repeats", lambda rows: sizes.append(len(rows)) or sift(rows)
    )
    monkeypatch.setattr(sorting, "_ROWS_BEFORE_SIFTING", 100)
    monkeypatch.setattr(files, "_BLOCK_SIZE", 2000)
    monkeypatch.setattr(rdf, "_STATEMENTS_AT_ONCE", 100)
    monkeypatch.setattr(names, "_BYTES_AT_ONCE", 100)
    source, expected = read_source(save(tmp_path / name, rows)), [*dict.fromkeys(rows)]
    assert source.splits["train"] == expected
    assert f"dropped {len(rows) - len(expected):,} duplicate facts" in source.report.notes[-1]
    assert max(sizes) < count / 2


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("pairs.tsv", "u:a\tu:b\n"),
        ("labels.tsv", "u:a\tA label\n"),
        ("labels.nt", '<u:a> <http://www.w3.org/2000/01/rdf-schema#label> "A label" .\n'),
    ],
)
def test_repeated_pairs_and_labels_are_not_held(tmp_path, monkeypatch, name, line):
    monkeypatch.setattr(files, "_BLOCK_SIZE", 2000)
    path, names = tmp_path / name, Vocabulary.of([("u:a", "r", "u:b")])

    def allocated(repeats):
        path.write_text(line * repeats)
        tracemalloc.start()
        if name == "pairs.tsv":
            read_pairs(path, names.entities, names.entities)
        else:
            read_labels(path, names, None, Report())
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak

    assert allocated(2000) * 2 > allocated(10_000)


@pytest.mark.parametrize("name", ["f.tsv.gz", "f.jsonl.gz", "f.nt.gz", "f.parquet"])
def test_a_file_that_unpacks_past_the_limit_is_refused(tmp_path, name):
    path = tmp_path / name
    if name == "f.parquet":
        table = pa.table([pa.repeat(pa.scalar(1, pa.int8()), 6 * 10**6)] * 3, [*"012"])
        pyarrow.parquet.write_table(table, path)
    else:
        path.write_bytes(gzip.compress(b"a\tr\tb\n" * 10**6) * 6)
    with pytest.raises(InputError, match="unpacks to over 100 times its size"):
        read_source(path)


@pytest.mark.parametrize(
    ("name", "owner", "function"),
    [
        ("f.parquet", pyarrow.parquet, "ParquetFile"),
        ("f.parquet", pyarrow.parquet.ParquetFile, "iter_batches"),
        ("f.parquet", pyarrow.compute, "cast"),
        ("f.nt", pyoxigraph, "parse"),
        (None, pa, "table"),
    ],
)
def test_running_out_of_memory_passes_through(tmp_path, monkeypatch, name, owner, function):
    def fail(*_, **__):
        raise pa.ArrowMemoryError("malloc failed")

    data = save(tmp_path / name, [("u:a", "u:r", "u:b")]) if name else {}
    monkeypatch.setattr(owner, function, fail)
    with pytest.raises(MemoryError):
        read_source(as_input(data))


def test_a_term_too_long_for_the_rdf_parser_is_a_fault_of_the_file(tmp_path):
    with pytest.raises(InputError, match="cannot read"):
        read_source(save(tmp_path / "f.nt", [("u:a", "u:r", "u:" + "b" * 2**24)]))
