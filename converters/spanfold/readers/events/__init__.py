"""What the readers of timelines share."""
