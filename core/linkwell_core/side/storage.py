"""Side information as a run and a bundle keep it: arrays, and JSON that goes with them."""

from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from linkwell_core.arrays import Floats, Ids
from linkwell_core.side.attributes import Attributes
from linkwell_core.side.columns import Column
from linkwell_core.side.information import SideInformation
from linkwell_core.side.rows import Rows
from linkwell_core.side.sentences import SentenceEncoder
from linkwell_core.side.text import Text

_TEXT_ROWS = "sentences", "table", "words"


class Schema(msgspec.Struct, frozen=True):
    columns: tuple[Column, ...] = ()
    texts: tuple[str, ...] = ()


def to_stored(side: SideInformation) -> tuple[dict[str, Any], Schema]:
    """All but the text's network."""
    arrays = {"attributes": side.attributes.rows.base} if side.attributes else {}
    if text := side.text:
        files = {"encoder": text.encoder.model, "tokenizer": text.encoder.tokenizer}
        arrays |= {name: np.frombuffer(content, np.uint8) for name, content in files.items()}
        arrays |= {name: getattr(text, name).base for name in _TEXT_ROWS}
        arrays["rarities"] = text.rarities
    return arrays, Schema(side.attributes.columns if side.attributes else (), side.texts)


def from_stored(
    arrays: dict[str, Any], schema: Schema, network: Callable[[Floats, Ids], Floats] | None
) -> SideInformation:
    attributes = text = None
    if schema.columns:
        attributes = Attributes(schema.columns, Rows.of(arrays["attributes"]))
    if network and "encoder" in arrays:
        encoder = SentenceEncoder(arrays["encoder"].tobytes(), arrays["tokenizer"].tobytes())
        sentences, table, words = (Rows.of(arrays[name]) for name in _TEXT_ROWS)
        text = Text(encoder, network, sentences, table, words, arrays["rarities"])
    return SideInformation(attributes, text, schema.texts)
