"""One module for each accuracy study. Those whose names begin with `_` are not studies."""
