"""Follows tumours from the prior study: `response` pairs them, and `change` compares each pair."""

__all__ = ["change", "injection", "response"]
