"""The commands that run and look after the service."""

__all__ = ["demo", "doctor", "health", "serve", "status", "users"]
