"""JSON that is passed on as it was written: no number loses a digit."""

import msgspec

# The members of an object, each as its own text.
raw_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
# Writes a Decimal as a number.
exact_json = msgspec.json.Encoder(decimal_format="number").encode
