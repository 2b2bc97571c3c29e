"""Metrics and protocols on arrays. Nothing here knows about models."""
