"""Analyses: a profile in, and a table or another profile out."""
