"""The words for a model's modules that capture, readers and analyses share."""

# Keys in the `args` of a module's span.
PATH = "Module path"
PARAMETERS = "Module parameters"

# The category of the totals that come from vLLM's layerwise profile.
LAYERWISE = "layerwise"

# The name of the group that holds the time that no module caused.
OUTSIDE = "(outside any module)"
