"""llama_process and its opaque batches, as llama.h declares them, on a build that has only llama_decode."""


def process_api(decode, positions):
    """The functions by name. `decode(context, tokens)` does the work; `positions` gets each batch's."""
    batches = [None]

    def init(context):
        batches.append([])
        return len(batches) - 1

    def add_token(batch, sequence, token):
        batches[batch].append({"token": token})
        return len(batches[batch]) - 1

    def setter(field, read):
        return lambda batch, index, value: not batches[batch][index].update({field: read(value)})

    def process(context, kind, batch):
        entries = batches[batch]
        assert kind == 1
        assert entries[-1]["logits"]
        positions.append([entry["position"] for entry in entries])
        return decode(context, [entry["token"] for entry in entries])

    return {
        "llama_batch_ext_init": init,
        "llama_batch_ext_free": lambda batch: batches[batch].clear(),
        "llama_batch_ext_clear": lambda batch: batches[batch].clear(),
        "llama_batch_ext_add_token": add_token,
        "llama_batch_ext_set_pos": setter("position", lambda pointer: pointer[0]),
        "llama_batch_ext_set_output_logits": setter("logits", bool),
        "llama_process": process,
    }
