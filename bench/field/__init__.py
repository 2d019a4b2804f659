"""Everyday work that no hand schedule covers, beside the libraries that a user would otherwise call."""
