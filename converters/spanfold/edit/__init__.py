"""Edits: a profile in, and a profile out."""
