import itertools
import os
from functools import partial

import pytest

from linkwell_core.errors import InputError
from linkwell_core.system import files
from linkwell_core.system.files import (
    FolderKind,
    check_new_folder,
    check_not_input,
    new_file,
    new_folder,
)
from support import contents_of, killed_at

KIND = FolderKind("thing", ["marker", "part"], ["marker"], b"ours")


def write_folder(out, text, force=False):
    with new_folder(out, KIND, force) as scratch:
        (scratch / "marker").write_text(f"ours, {text}")
        (scratch / "part").write_text(text)


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path):
    (tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt), new_file(tmp_path / "out", force=True) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out": "old"}


def test_a_file_that_arrives_during_the_work_is_kept(tmp_path):
    out = tmp_path / "out"
    with pytest.raises(InputError, match="--force"), new_file(out, force=False) as scratch:
        scratch.write_text("ours")
        out.write_text("theirs")
    assert contents_of(tmp_path) == {"out": b"theirs"}


@pytest.mark.parametrize("force", [False, True])
def test_a_strangers_file_that_arrives_in_the_folder_during_the_work_is_kept(tmp_path, force):
    out = tmp_path / "out"
    with pytest.raises(InputError, match="holds thesis"), new_folder(out, KIND, force):
        out.mkdir()
        (out / "thesis").write_text("theirs")
    assert contents_of(tmp_path) == {"out/thesis": b"theirs"}


def test_of_two_writers_to_one_place_only_the_first_to_end_succeeds(tmp_path):
    out = tmp_path / "out"
    with pytest.raises(InputError, match="--force"), new_folder(out, KIND) as scratch:
        (scratch / "part").write_text("slow")
        write_folder(out, "quick")
        assert (scratch / "part").exists()  # a living writer's scratch is not cleared away
    assert contents_of(out)["part"] == b"quick"


def test_after_a_kill_at_any_point_the_next_writer_clears_up_and_a_whole_folder_is_left(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(files, "_SECONDS_TO_LOCK", -1)
    found = set()
    for step in itertools.count():
        write_folder(out := tmp_path / str(step) / "out", "old")
        if not killed_at(step, partial(write_folder, out, "new", force=True)):
            break
        files.write_bytes(out.with_name("other"), b"")
        assert sorted(os.listdir(out.parent)) == ["other", "out"]  # noqa: PTH208
        text = (out / "part").read_bytes()
        assert contents_of(out) == {"marker": b"ours, " + text, "part": text}
        found.add(text)
    assert found == {b"old", b"new"}


def test_force_replaces_only_what_linkwell_wrote(tmp_path):
    check_new_folder(tmp_path, KIND)
    for name, text in (("part", "anyone's"), ("marker", "another program's")):
        (tmp_path / name).write_text(text)
        with pytest.raises(InputError, match="did not write"):
            check_new_folder(tmp_path, KIND, force=True)
    (tmp_path / "marker").write_text("ours")
    with pytest.raises(InputError, match="--force"):
        check_new_folder(tmp_path, KIND)
    check_new_folder(tmp_path, KIND, force=True)
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(InputError, match=r"holds thesis\.tex"):
        check_new_folder(tmp_path, KIND, force=True)
    with pytest.raises(InputError, match="not a plain file"), new_file(tmp_path, force=True):
        pass


def test_an_input_is_known_under_any_name(tmp_path):
    (tmp_path / "out").mkdir()
    (data := tmp_path / "out" / "data").touch()
    (tmp_path / "link").symlink_to(data)
    (tmp_path / "other").touch()
    check_not_input(data, tmp_path / "other", tmp_path / "missing", None)
    for out in (tmp_path / "link", tmp_path / "out"):
        with pytest.raises(InputError, match="would replace the input"):
            check_not_input(out, data)
