"""A pretrained sentence encoder, run in ONNX Runtime."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from linkwell_core.errors import SetupError
from linkwell_core.system.sessions import open_session

Codes = NDArray[np.int8]
CODES_PER_UNIT = 400  # a vector has length 1, and with hundreds of values none comes near a third
_MAX_TOKENS = 64
_TOKENS_AT_ONCE = 512  # past this, the hidden values leave the processor's cache


class SentenceEncoder:
    """`model` takes token ids, and gives a vector for each token. Threads may share it."""

    def __init__(self, model: bytes, tokenizer: bytes, threads: int = 1) -> None:
        self.model, self.tokenizer, self._threads = model, tokenizer, threads

    @cached_property
    def width(self) -> int:
        try:
            return len(self._vectors(np.array([self._tokens.encode("a").ids]))[0])
        except Exception as error:  # neither library's errors share another base class
            raise SetupError(f"it does not run as a sentence encoder: {error}") from error

    def __call__(
        self, texts: Sequence[str], on_progress: Callable[[float], None] = lambda _: None
    ) -> Codes:
        """[N, width]; zeros for an empty text. An 8-bit model's vary a little with their batch."""
        codes, done = np.zeros((len(texts), self.width), np.int8), 0
        tokens = [self._tokens.encode(text).ids if text else () for text in texts]
        lengths = np.array([*map(len, tokens)])
        for length in np.unique(lengths[lengths > 0]):  # so that nothing is padded
            places, size = np.flatnonzero(lengths == length), _TOKENS_AT_ONCE // length
            for start in range(0, len(places), size):
                batch = places[start : start + size]
                vectors = self._vectors(np.array([tokens[at] for at in batch]))
                vectors *= CODES_PER_UNIT / np.linalg.norm(vectors, axis=1, keepdims=True).clip(
                    1e-9
                )
                codes[batch] = vectors.round().clip(-127, 127)
                on_progress((done := done + length * len(batch)) / lengths.sum())
        return codes

    def _vectors(self, tokens: NDArray[Any]) -> NDArray[Any]:
        ids = tokens.astype(np.int64)
        offered = {"input_ids": ids, "attention_mask": 1 + 0 * ids, "token_type_ids": 0 * ids}
        feed = {own.name: offered[own.name] for own in self._session.get_inputs()}
        vectors: NDArray[Any] = self._session.run(None, feed)[0].mean(axis=1)
        return vectors

    @cached_property
    def _session(self) -> Any:
        return open_session(self.model, "cpu", self._threads)

    @cached_property
    def _tokens(self) -> Any:
        from tokenizers import Tokenizer, Truncation

        tokenizer = Tokenizer.from_str(self.tokenizer.decode())
        tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=_MAX_TOKENS)
        return tokenizer.compile()
