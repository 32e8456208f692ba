"""The one launch that draws tokens, or gives their law. See kernels/tokens.cu."""

import numpy as np

from workbench.backends.cupy.card import Card
from workbench.backends.cupy.operands import encode, operand, row_starts
from workbench.backends.cupy.sources import C_TYPES, MOST_THREADS, name_of
from workbench.backends.protocol import Array, Stream, weight_bits_for

_WARP = 32
_LEAST_TOKENS_PER_WARP = 256


def sample_tokens(
    card: Card,
    stream: Stream,
    logits: Array,
    filters: Array,
    out: Array | None,
    log_prob: Array | None,
    probs: Array | None = None,
) -> bool:
    logits, rows, classes = card.upload(logits), len(filters), logits.shape[-1]
    by_row = None if stream.by_row is None else card.upload(stream.by_row)
    status = card.zeros((1,), np.uint32)
    card.launch_blocks(
        f"tokens<{C_TYPES[name_of(logits.dtype)]}>",
        rows,
        min(4 * card.threads, MOST_THREADS, _WARP * -(-classes // _LEAST_TOKENS_PER_WARP)),
        *(encode(stream), by_row, row_starts(card, logits), logits.strides[-1], rows, classes),
        *(card.upload(filters), weight_bits_for(classes)),
        *(out, operand(card, 0.0 if log_prob is None else log_prob), probs, status),
    )
    return not card.download(status)[0]


def token_probs(card: Card, logits: Array, filters: Array, out: Array) -> bool:
    return sample_tokens(card, Stream(0, 0), logits, filters, None, None, out)
