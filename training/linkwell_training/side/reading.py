"""Turns the entities' text into a `Text` for the re-ranker, if there is any worth its time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from linkwell_core.errors import InputError
from linkwell_core.side.information import SideInformation
from linkwell_core.side.rows import Rows
from linkwell_core.side.sentences import Codes, SentenceEncoder
from linkwell_core.side.text import Text, table_rows
from linkwell_core.side.words import BUCKETS, WORDS, Passage
from linkwell_core.system.clock import Clock
from linkwell_core.system.durations import format_duration
from linkwell_core.system.shortfalls import fell_short
from linkwell_training.data.dataset import Dataset
from linkwell_training.runs.settings import Settings
from linkwell_training.side.describing import Description, has_words
from linkwell_training.side.fetching import fetch_encoder
from linkwell_training.side.text_model import TextNetwork

_SAMPLED, _TIMED = 2000, 200  # entities
_MAX_SHARE = 0.25  # of a time limit, for the sentence encoder
# Names alone gain little, and fewer validation facts could not show it.
_FACTS_FOR_NAMES, _FACTS_FOR_PASSAGES = 200, 20
_AT_ONCE = 4096


@dataclass(frozen=True)
class Reader:
    encoder: SentenceEncoder
    seconds: float  # that it will take over all the entities
    known: Mapping[Passage, Codes] = field(default_factory=dict)  # from an earlier run

    @classmethod
    def of(cls, dataset: Dataset, description: Description, settings: Settings) -> Self | None:
        """Nothing is fetched for a graph without words."""
        if not (settings.text and settings.rerank):
            return None
        count = len(dataset.vocabulary.entities)
        some = np.random.default_rng(0).permutation(count)[:_SAMPLED].tolist()
        sample = description.passages(description.schema.texts, some)
        is_described = has_words([own.rest for own in sample])
        needed = _FACTS_FOR_PASSAGES if is_described else _FACTS_FOR_NAMES
        if len(dataset.valid) < needed or not has_words([*map(str, sample)]):
            return None
        try:
            encoder = fetch_encoder(settings.text_model)
        except InputError as error:
            fell_short(f"training without text: {error}")
            return None
        clock, timed = Clock(), [*map(str, sample[:_TIMED])]
        encoder(timed)
        seconds = clock.used * count / len(timed)
        if settings.time_limit and seconds > _MAX_SHARE * settings.time_limit:
            needed_limit = format_duration(seconds / _MAX_SHARE)
            fell_short(f"training without text, which needs a --time-limit of {needed_limit}")
            return None
        return cls(encoder, seconds)

    @classmethod
    def after(cls, old: Dataset, side: SideInformation) -> Self | None:
        """For an update of a run that has text. Only what has changed is encoded."""
        if not side.text:
            return None
        passages = Description(old).passages(side.texts)
        return cls(
            side.text.encoder, 0, dict(zip(passages, side.text.sentences.base, strict=False))
        )

    def codes(self, passages: Sequence[Passage], on_progress: Callable[[float], None]) -> Codes:
        """With a blank row at the end."""
        unread = ("" if own in self.known else str(own) for own in passages)
        codes = self.encoder([*unread, ""], on_progress)
        for row, passage in zip(codes, passages, strict=False):
            row[:] = self.known.get(passage, row)
        return codes


def text_of(
    encoder: SentenceEncoder, network: TextNetwork, passages: Sequence[Passage], codes: Codes
) -> Text:
    parts = np.array_split(codes, 1 + len(codes) // _AT_ONCE)
    table = np.concatenate([table_rows(network.run, part) for part in parts])
    words = np.array([*(own.hashes() for own in passages), [0] * WORDS], np.int32)
    counts = np.bincount(words.ravel(), minlength=BUCKETS)
    rarities = (1 - np.log1p(counts) / np.log1p(len(words))).clip(0).astype(np.float32)
    rarities[0] = 0
    return Text(encoder, network.run, Rows.of(codes), Rows.of(table), Rows.of(words), rarities)


def carried_over(
    side: SideInformation, network: TextNetwork | None, reader: Reader | None, dataset: Dataset
) -> SideInformation:
    """The same columns and text model, for a changed graph."""
    description, text = Description(dataset), None
    attributes = description.compared(side.attributes.columns if side.attributes else ())
    if reader and network:
        passages = description.passages(side.texts)
        text = text_of(reader.encoder, network, passages, reader.codes(passages, lambda _: None))
    return replace(side, attributes=attributes, text=text)
