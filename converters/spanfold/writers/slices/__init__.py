"""What Perfetto and Chrome output share: lanes, arrows, and the columns that a viewer has no place for."""
