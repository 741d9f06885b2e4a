"""Write a llama model with random weights: python tools/random_gguf.py OUT.gguf [LAYERS WIDTH [EXPERTS]]"""

import sys

import gguf
import numpy as np

HEAD_WIDTH = 64
CONTEXT = 4096


def write_model(path, layers=2, width=128, experts=0):
    """Its feed-forward width is twice `width`, and it has one token for each byte. A token uses 2 experts."""
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    kinds = gguf.TokenType
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(CONTEXT)
    writer.add_embedding_length(width)
    writer.add_block_count(layers)
    writer.add_feed_forward_length(2 * width)
    writer.add_head_count(width // HEAD_WIDTH)
    writer.add_layer_norm_rms_eps(1e-5)
    if experts:
        writer.add_expert_count(experts)
        writer.add_expert_used_count(2)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_scores([0.0] * len(tokens))
    writer.add_token_types([kinds.UNKNOWN, kinds.CONTROL, kinds.CONTROL, *[kinds.BYTE] * 256])
    writer.add_add_space_prefix(False)

    shapes = {"token_embd": (len(tokens), width), "output": (len(tokens), width), "output_norm": (width,)}
    block = {
        **dict.fromkeys(("attn_norm", "ffn_norm"), (width,)),
        **dict.fromkeys(("attn_q", "attn_k", "attn_v", "attn_output"), (width, width)),
    }
    mlp = {"ffn_gate": (2 * width, width), "ffn_up": (2 * width, width), "ffn_down": (width, 2 * width)}
    if experts:
        mlp = {f"{name}_exps": (experts, *shape) for name, shape in mlp.items()}
        mlp["ffn_gate_inp"] = (experts, width)
    block |= mlp
    shapes |= {f"blk.{layer}.{name}": shape for layer in range(layers) for name, shape in block.items()}
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        weights = random.standard_normal(shape, np.float32) / np.float32(width**0.5)
        writer.add_tensor(f"{name}.weight", weights + 1 if len(shape) == 1 else weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    write_model(sys.argv[1], *map(int, sys.argv[2:]))
