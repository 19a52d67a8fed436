"""Writes each entity's vector beside its name."""

import json
from collections.abc import Sequence

import pyarrow as pa

from linkwell_core.arrays import Floats
from linkwell_core.bundle.contents import Contents
from linkwell_core.io.output.destination import Destination

_CHUNK_ROWS = 4096


def write_embeddings(contents: Contents, out: Destination) -> int:
    """Gives how many there are."""
    names = contents.vocabulary.entities.names
    vectors, as_list = contents.table[:, : contents.embedding_width], out.suffix == ".parquet"
    out.check_fit(names)
    if out.suffix == ".jsonl":
        with out.file() as file:
            for name, vector in zip(names, vectors, strict=True):
                line = json.dumps({"entity": name, "vector": vector.tolist()}, ensure_ascii=False)
                file.write(f"{line}\n".encode())
    else:
        with out.writer(_table([], vectors[:0], as_list).schema) as write:
            for start in range(0, len(names), _CHUNK_ROWS):
                rows = slice(start, start + _CHUNK_ROWS)
                write(_table(names[rows], vectors[rows], as_list))
    return len(names)


def _table(names: Sequence[str], vectors: Floats, as_list: bool) -> pa.Table:
    if as_list:
        columns = {"vector": pa.FixedSizeListArray.from_arrays(vectors.flatten(), vectors.shape[1])}
    else:
        columns = {f"v{at}": column for at, column in enumerate(vectors.T)}
    return pa.table({"entity": pa.array(names, pa.string())} | columns)
