"""Pack weights into ggml's block formats."""

from __future__ import annotations

from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

Format = gguf.GGMLQuantizationType


def quantize(rows: NDArray[np.float32], format: Format) -> NDArray[Any]:
    if format == Format.Q4_K:  # the gguf package only reads this one
        return _q4_k(rows).reshape(len(rows), -1)
    return gguf.quantize(rows, format)


def _q4_k(rows: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Blocks of 8 groups of 32 weights, each stored as `step * level - offset`.

    Levels have 4 bits. Steps and offsets have 6, in units that the block holds as two halves.
    """
    # A group's weights lie along the first axis, where numpy reduces many times faster.
    weights = np.ascontiguousarray(rows.reshape(-1, 32).T)
    offset = np.maximum(-weights.min(0), 0)
    step: NDArray[Any] = (weights.max(0) + offset) / 15

    # A least-squares line through the first guess's levels lies closer than the extremes do.
    levels = _levels(weights, step, offset, 15)
    mean = levels.mean(0)
    levels -= mean
    spread = np.einsum("ij,ij->j", levels, levels)
    np.divide(np.einsum("ij,ij->j", levels, weights), spread, out=step, where=spread > 0)
    offset = np.maximum(step * mean - weights.mean(0), 0)

    step_unit, steps = _six_bits(step)
    offset_unit, offsets = _six_bits(offset)
    step = (step_unit.astype(np.float32) * steps).ravel()
    offset = (offset_unit.astype(np.float32) * offsets).ravel()
    pairs = _levels(weights, step, offset, 15).astype(np.uint8).T.reshape(-1, 4, 2, 32)
    fields = [
        step_unit.view(np.uint8),
        offset_unit.view(np.uint8),
        steps[:, :4] | (steps[:, 4:] >> 4 << 6),
        offsets[:, :4] | (offsets[:, 4:] >> 4 << 6),
        (steps[:, 4:] & 15) | (offsets[:, 4:] << 4),
        (pairs[:, :, 0] | (pairs[:, :, 1] << 4)).reshape(-1, 128),
    ]
    return np.concatenate(fields, axis=1)


def _six_bits(values: NDArray[Any]) -> tuple[NDArray[np.float16], NDArray[np.uint8]]:
    blocks = values.reshape(-1, 8)
    unit = (blocks.max(1, keepdims=True) / 63).astype(np.float16)
    return unit, _levels(blocks, unit.astype(np.float32), 0, 63).astype(np.uint8)


def _levels(values: NDArray[Any], step: NDArray[Any], offset: Any, top: int) -> NDArray[Any]:
    levels: NDArray[Any] = values + offset
    levels *= np.divide(1, step, out=np.zeros_like(step), where=step > 0)
    return np.clip(np.rint(levels, out=levels), 0, top, out=levels)
