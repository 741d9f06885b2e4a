"""What a batch asks of the model: to read a prompt, to generate, or both."""

from collections import Counter
from collections.abc import Iterable

# `enum llama_process_type`
ENCODE, DECODE = 0, 1


def phase(sequences: Iterable[int]) -> str:
    """The name of a step, from the sequence of each of its tokens. To generate is to add one to a sequence.

    [0, 0, 0] is `prefill`, [0] and [0, 1, 2] are `decode`, and [0, 1, 1] is `mixed`.
    """
    single = {count == 1 for count in Counter(sequences).values()}
    return "mixed" if len(single) > 1 else "prefill" if False in single else "decode"
