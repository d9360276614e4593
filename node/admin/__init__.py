"""What an admin sees and does, for the monitor and the shell alike. Nothing here speaks HTTP.

Start with `status` and `alerts` for the service, and `listing` and `detail` for its studies.
"""

__all__ = ["accounts", "actions", "alerts", "checks", "detail", "listing", "status"]
