"""One module for each kind of result object. `node.results.encode` calls them in order."""

__all__ = ["key_image", "key_objects", "outlines", "parametric_map", "report", "sr_class"]
