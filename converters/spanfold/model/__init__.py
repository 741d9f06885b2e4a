"""The profile: a header and one table of records. schema/README.md is its specification."""
