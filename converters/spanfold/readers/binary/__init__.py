"""The binary encodings that several formats share."""
