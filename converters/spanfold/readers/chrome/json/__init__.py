"""Chrome trace text to columns. Nothing here tells producers apart.

`text` follows the file, `pieces` cuts it, and `template_decoder` turns each piece into columns. What that
declines goes to `decode`, or to `salvage` if damaged. Those may run in worker processes, and import no Arrow.
"""
