import pytest

from linkwell_core.errors import InputError
from linkwell_core.files import check_new_file, check_new_folder, new_file, new_folder


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path):
    (tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt), new_file(tmp_path / "out") as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out": "old"}


def test_a_folder_is_replaced_whole_or_not_at_all(tmp_path):
    out = tmp_path / "out"
    with new_folder(out) as scratch:
        (scratch / "old").touch()
    with pytest.raises(KeyboardInterrupt), new_folder(out) as scratch:
        (scratch / "half").touch()
        raise KeyboardInterrupt
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["old", "out"]
    with new_folder(out) as scratch:
        (scratch / "new").touch()
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["new", "out"]


def test_force_replaces_only_what_linkwell_wrote(tmp_path):
    check_new_folder(tmp_path, False, ["own"])
    (tmp_path / "own").touch()
    with pytest.raises(InputError, match="--force"):
        check_new_folder(tmp_path, False, ["own"])
    check_new_folder(tmp_path, True, ["own"])
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(InputError, match=r"holds thesis\.tex"):
        check_new_folder(tmp_path, True, ["own"])
    with pytest.raises(InputError, match="not a plain file"):
        check_new_file(tmp_path, True)
