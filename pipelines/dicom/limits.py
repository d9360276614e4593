"""The most that coread will read. Input past a limit is refused before memory is spent on it."""

MAX_NESTING = 32
"""Sequences within sequences."""

MAX_ELEMENTS = 10_000_000
"""In one header, an item counting as ten. An enhanced object has some 500 for each frame."""

MAX_INFLATED_BYTES = 2**29
"""A deflated file, once inflated."""

MAX_FRAMES = 100_000
"""In one object."""

MAX_FRAME_PIXELS = 2**27
"""Rows times columns."""

MAX_VOXELS = 2**30
"""In one stack or resampled volume: 4096 slices of 512 × 512, or 4 GiB once loaded."""
