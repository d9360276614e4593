"""Every table of the configuration file, and the one frozen object that holds them."""

from node.config.settings import Review, Settings, load_settings

__all__ = ["Review", "Settings", "load_settings"]
