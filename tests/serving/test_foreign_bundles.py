"""Bundles with sound checksums that export did not write."""

import json
import pickle
import shutil

import numpy as np
import onnx
import pytest
import safetensors.numpy
from onnx.external_data_helper import set_external_data

import linkwell
from linkwell_core.arrays import pack_arrays
from linkwell_core.bundle.manifest import checksum, write_manifest


@pytest.fixture
def bundle(world, tmp_path):
    return shutil.copytree(world.path, tmp_path / "bundle")


def reseal(bundle):
    manifest = json.loads((bundle / "manifest.json").read_text())
    del manifest["sha256"]
    manifest["checksums"] = {name: checksum(bundle / name) for name in manifest["checksums"]}
    write_manifest(bundle / "manifest.json", manifest)


@pytest.mark.parametrize("name", ["entities", "relations", "answers"])
@pytest.mark.parametrize("change", [lambda ids: ids - 10**6, lambda ids: ids[..., :0]])
def test_probes_that_compiled_code_could_not_follow_are_refused(bundle, name, change):
    probes = safetensors.numpy.load_file(bundle / "probes.safetensors")
    (bundle / "probes.safetensors").write_bytes(pack_arrays(probes | {name: change(probes[name])}))
    reseal(bundle)
    with pytest.raises(linkwell.DamagedError, match="do not fit the names"):
        linkwell.load(bundle)


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("as_array", [True, False])
def test_a_pickle_is_refused_and_never_run(bundle, tmp_path, as_array):
    payload = Touches(tmp_path / "ran")
    if as_array:
        np.save(bundle / "table.npy", np.array([payload]), allow_pickle=True)
    else:
        (bundle / "table.npy").write_bytes(pickle.dumps(payload))
    reseal(bundle)
    with pytest.raises(linkwell.DamagedError, match="not written by linkwell export"):
        linkwell.load(bundle)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["manifest.json", "table.npy", "encoder.onnx"])
def test_a_link_may_lead_within_the_bundle_but_not_out_of_it(bundle, tmp_path, name):
    (bundle / name).symlink_to((bundle / name).rename(bundle / "moved"))
    assert linkwell.load(bundle).model_info().entity_count == 3000
    (bundle / "moved").symlink_to((bundle / "moved").rename(tmp_path / "outside"))
    with pytest.raises(linkwell.DamagedError, match=f"{name} is a link that leads out"):
        linkwell.load(bundle)


@pytest.mark.parametrize("location", ["../outside", "{folder}/outside", "link"])
def test_an_encoder_cannot_take_its_weights_from_outside(bundle, tmp_path, location):
    model = onnx.load(bundle / "encoder.onnx")
    weights = model.graph.initializer[0]
    (tmp_path / "outside").write_bytes(weights.raw_data)
    (bundle / "link").symlink_to(tmp_path / "outside")
    set_external_data(weights, location.format(folder=tmp_path))
    weights.ClearField("raw_data")
    (bundle / "encoder.onnx").write_bytes(model.SerializeToString())
    reseal(bundle)
    with pytest.raises(linkwell.SetupError, match=r"cannot load .*encoder.onnx"):
        linkwell.load(bundle)


def test_files_that_do_not_fit_each_other_are_refused(bundle, world):
    table = np.load(bundle / "table.npy")
    np.save(bundle / "table.npy", np.concatenate([table, 0 * table]))
    reseal(bundle)
    with pytest.raises(linkwell.DamagedError, match="its table does not hold a row for each"):
        linkwell.load(bundle)
    np.save(bundle / "table.npy", table)
    facts = {"learnt": np.array([[0, 0, 1]]), "other_known": np.array([[0, 0, 3000]])}
    facts["retracted"] = facts["learnt"][:0]
    (bundle / "facts.safetensors").write_bytes(pack_arrays(facts))
    reseal(bundle)
    with pytest.raises(linkwell.DamagedError, match="an id that belongs to no name"):
        linkwell.load(bundle)
