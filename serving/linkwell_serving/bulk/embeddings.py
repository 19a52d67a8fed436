"""Writes each entity's vector beside its name."""

import json
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from linkwell_core.arrays import Floats
from linkwell_core.bundle.contents import Contents
from linkwell_core.io.output.writing import choose_format, table_writer
from linkwell_core.system.files import new_file

_CHUNK_ROWS = 4096


def write_embeddings(contents: Contents, out: Path, force: bool) -> int:
    """Write the vectors in the format of `out`'s extension, and return how many."""
    names = contents.vocabulary.entities.names
    vectors = contents.table[:, : contents.embedding_width]
    suffix = choose_format(out, names)
    with new_file(out, force) as scratch, scratch.open("wb") as file:
        if suffix == ".jsonl":
            for name, vector in zip(names, vectors, strict=True):
                line = json.dumps({"entity": name, "vector": vector.tolist()}, ensure_ascii=False)
                file.write(f"{line}\n".encode())
        else:
            as_list = suffix == ".parquet"
            with table_writer(file, suffix, _table([], vectors[:0], as_list).schema) as write:
                for start in range(0, len(names), _CHUNK_ROWS):
                    rows = slice(start, start + _CHUNK_ROWS)
                    write(_table(names[rows], vectors[rows], as_list))
    return len(names)


def _table(names: Sequence[str], vectors: Floats, as_list: bool) -> pa.Table:
    if as_list:
        columns = {"vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])}
    else:
        columns = {f"v{at}": column for at, column in enumerate(vectors.T)}
    return pa.table({"entity": pa.array(names, pa.string())} | columns)
