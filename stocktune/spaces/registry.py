"""The built-in spaces."""

from stocktune.spaces import networks, rankers

SPACES = {space.family: space for space in (*rankers.SPACES, *networks.SPACES)}
