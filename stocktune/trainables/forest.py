"""Trees over one-byte feature codes, evaluated a whole column at a time.

Walking a tree row by row mispredicts a branch at every other node. Testing every split on every row is
more arithmetic but has no branches, and a processor compares dozens of bytes at once.
"""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

_LEAF = -1
_EDGE_SAMPLE = 100_000
# Rows handled at once, so that the working arrays stay in the processor's cache.
_ENCODE_BLOCK = 8192
_SCORE_BLOCK = 131_072


@dataclass(frozen=True, eq=False)
class Bins:
    """A value's code is the number of its feature's edges below it."""

    edges: np.ndarray  # (width, bins - 1) float32, rising along each row

    @classmethod
    def at_quantiles(cls, features: np.ndarray, rows: np.ndarray, count: int) -> Self:
        sample = rows[np.random.default_rng(0).integers(len(rows), size=_EDGE_SAMPLE)]
        columns = np.sort(features[sample].T.astype(np.float32, order="C"))
        return cls(columns[:, np.arange(1, count) * _EDGE_SAMPLE // count])

    @cached_property
    def _half_codes(self) -> np.ndarray:
        """(width, 65536): the code of every float16, by its bits."""
        halves = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)
        return np.array([edges.searchsorted(halves) for edges in self.edges], np.uint8)

    def encode(self, features: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """(width, len(rows)) uint8."""
        codes = np.empty((len(self.edges), len(rows)), np.uint8)
        for start in range(0, len(rows), _ENCODE_BLOCK):
            block = slice(start, start + _ENCODE_BLOCK)
            for feature, column in enumerate(features.take(rows[block], axis=0).T):
                if column.dtype == np.float16:
                    codes[feature, block] = self._half_codes[feature].take(column.view(np.uint16))
                else:
                    codes[feature, block] = self.edges[feature].searchsorted(column)
        return codes


@dataclass(frozen=True, eq=False)
class Tree:
    """At most 256 leaves. A row goes right where its code is above the threshold."""

    nodes: np.ndarray  # (2 * leaves - 1, 2) int16: feature and threshold, children before their parent
    values: np.ndarray  # (leaves,) float32, from left to right

    @classmethod
    def from_lightgbm(cls, root: dict[str, Any], scale: float) -> Self:
        """From the `tree_structure` of a model that was trained on codes."""
        nodes, values = [], []

        def visit(node: dict[str, Any]) -> None:
            if "leaf_value" in node:
                nodes.append((_LEAF, 0))
                values.append(node["leaf_value"] * scale)
            else:
                visit(node["left_child"])
                visit(node["right_child"])
                nodes.append((node["split_feature"], int(node["threshold"])))

        visit(root)
        return cls(np.array(nodes, np.int16), np.array(values, np.float32))

    def leaves(self, codes: np.ndarray) -> np.ndarray:
        """(rows,) uint8: the leaf that each row reaches, counted from the left."""
        # For each finished subtree: its size, and the rows' leaves within it (None for a lone leaf).
        subtrees: list[tuple[int, Any]] = []
        for feature, threshold in self.nodes.tolist():
            if feature == _LEAF:
                subtrees.append((1, None))
                continue
            (right_size, right), (left_size, left) = subtrees.pop(), subtrees.pop()
            reached = (codes[feature] > threshold).view(np.uint8)
            if right is not None:
                right += left_size
                reached *= right
            elif left is not None:
                reached *= left_size
            if left is not None:
                # Every leaf on the right has a higher number than any on the left.
                np.maximum(reached, left, out=reached)
            subtrees.append((left_size + right_size, reached))
        return subtrees[0][1]


class RunningScores:
    """The sum of a growing list of trees over fixed rows. Each tree is evaluated once."""

    def __init__(self, codes: np.ndarray) -> None:
        self._codes = codes
        self._scores = np.zeros(codes.shape[1], np.float32)
        self._trees_added = 0

    def after(self, trees: Sequence[Tree]) -> np.ndarray:
        for start in range(0, len(self._scores), _SCORE_BLOCK):
            block = slice(start, start + _SCORE_BLOCK)
            codes, scores = self._codes[:, block], self._scores[block]
            for tree in trees[self._trees_added :]:
                scores += tree.values.take(tree.leaves(codes), mode="wrap")
        self._trees_added = len(trees)
        return self._scores


def pack_forest(bins: Bins, trees: Sequence[Tree]) -> bytes:
    file = io.BytesIO()
    np.savez(
        file,
        edges=bins.edges,
        sizes=np.array([len(tree.values) for tree in trees], np.int32),
        nodes=np.concatenate([np.empty((0, 2), np.int16), *(tree.nodes for tree in trees)]),
        values=np.concatenate([np.empty(0, np.float32), *(tree.values for tree in trees)]),
    )
    return file.getvalue()


def unpack_forest(packed: bytes) -> tuple[Bins, list[Tree]]:
    with np.load(io.BytesIO(packed)) as arrays:
        nodes = np.split(arrays["nodes"], np.cumsum(2 * arrays["sizes"] - 1))[:-1]
        values = np.split(arrays["values"], np.cumsum(arrays["sizes"]))[:-1]
        return Bins(arrays["edges"]), [Tree(*parts) for parts in zip(nodes, values, strict=True)]
