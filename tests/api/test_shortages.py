"""A full disk, a place that cannot be written, and too little memory."""

import resource
from contextlib import contextmanager

import numpy as np
import pytest
import torch

import linkwell
from linkwell.cli import main as cli
from linkwell_core.bundle import storage as bundle
from support import SMALL_MODEL, write_facts


@contextmanager
def files_limited_to(size):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


@pytest.fixture
def writers(cities, trained_run, trained_bundle, tmp_path):
    new = write_facts(tmp_path / "new.tsv", [("Aix", "country", "France")])
    seeds = write_facts(tmp_path / "seeds.tsv", [("Lyon", "Lyon")])
    return {
        "train": lambda out: linkwell.train(cities, out, epochs=1, config=SMALL_MODEL),
        "search": lambda out: linkwell.search(cities, out),
        "update": lambda out: linkwell.update(trained_run, new, out=out, epochs=1),
        "align": lambda out: linkwell.align(cities, cities, seeds, out),
        "export": lambda out: linkwell.export(trained_run, out),
        "predict": lambda out: linkwell.predict(trained_bundle, all=True, out=f"{out}.csv"),
        "embeddings": lambda out: linkwell.embeddings(trained_bundle, f"{out}.jsonl"),
    }


@pytest.mark.parametrize("mode", [0o555, 0])
def test_every_command_refuses_a_place_that_it_cannot_write_alike(writers, tmp_path, mode):
    (tmp_path / "closed").mkdir(mode)
    for write in writers.values():
        with pytest.raises(linkwell.InputError, match=r"cannot write .*: Permission denied"):
            write(tmp_path / "closed" / "out")


@pytest.mark.parametrize("command", ["train", "update", "export", "predict", "embeddings"])
def test_a_full_disk_is_named_and_leaves_no_scratch(writers, tmp_path, command):
    with (
        files_limited_to(10_000 if command == "export" else 30_000),
        pytest.raises(linkwell.SetupError, match=r"cannot write .*: File too large"),
    ):
        writers[command](tmp_path / "out")
    assert not [*tmp_path.rglob(".linkwell-*")]


def test_a_table_that_is_mapped_exports_and_is_read_only(trained_run, tmp_path, monkeypatch):
    monkeypatch.setattr(bundle, "MAPPED_FROM_BYTES", 1000)
    linkwell.export(trained_run, tmp_path / "bundle")
    linkwell.export(trained_run, tmp_path / "bundle", force=True)
    with pytest.raises(PermissionError):
        (tmp_path / "bundle" / bundle.TABLE).open("ab")
    assert [path.name for path in tmp_path.iterdir()] == ["bundle"]


@pytest.mark.parametrize("allocate", [bytearray, np.empty, torch.empty])
def test_running_out_of_memory_is_one_line(allocate, monkeypatch, caplog):
    monkeypatch.setattr(linkwell, "embeddings", lambda *_, **__: allocate(2**58))
    assert cli.run(["embeddings", "bundle", "--out", "a.csv"]) == 1
    [record] = caplog.records
    assert record.message.startswith("ran out of memory")
