"""What the readers of logs, tables and small documents share."""
