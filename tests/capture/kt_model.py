"""A tiny model around the real kt-kernel operator. Run it with a folder to write the files of fixtures/kt."""

import json
import os
import sys
from pathlib import Path

EXPERTS, TOP_K, HIDDEN, INNER, RANK, TOKENS = 4, 2, 256, 256, 8, 16


class TinyModel:
    def __init__(self, layers=(0, 1)):
        self._kt_wrappers = [_experts(number) for number in layers]

    def train_step(self):
        import torch

        hidden = torch.randn(TOKENS, HIDDEN).bfloat16()
        weights, chosen = torch.rand(TOKENS, EXPERTS).topk(TOP_K)
        for layer in self._kt_wrappers:
            layer.forward(hidden, chosen, weights, save_for_backward=True)
        for layer in reversed(self._kt_wrappers):
            layer.backward(hidden)


def _experts(number):
    import torch
    from kt_kernel import KTMoEWrapper

    def tensor(rows, columns):
        return (torch.randn(EXPERTS, rows, columns) / 50).bfloat16()

    layer = KTMoEWrapper(
        number,
        EXPERTS,
        TOP_K,
        HIDDEN,
        INNER,
        gpu_experts_mask=None,
        cpuinfer_threads=1,
        threadpool_count=1,
        weight_path="",
        chunked_prefill_size=64,
        method="AMXBF16_SFT",
        mode="sft",
        lora_rank=RANK,
    )
    projections = tensor(INNER, HIDDEN), tensor(INNER, HIDDEN), tensor(HIDDEN, INNER)
    layer.load_weights_from_tensors(*projections, torch.arange(EXPERTS))
    shapes = [(RANK, HIDDEN), (INNER, RANK)] * 2 + [(RANK, INNER), (HIDDEN, RANK)]
    adapters = [tensor(*shape) for shape in shapes]
    layer.init_lora_weights(*adapters, *map(torch.zeros_like, adapters))
    return layer


if __name__ == "__main__":
    os.environ["KT_SFT_PROFILE"] = "1"
    from kt_kernel.sft import collect_kt_sft_profile, format_kt_sft_profile

    model = TinyModel()
    model.train_step()
    stats = collect_kt_sft_profile(model)
    Path(sys.argv[1], "lora.json").write_text(json.dumps(stats) + "\n")
    Path(sys.argv[1], "lora.table.txt").write_text(format_kt_sft_profile(stats) + "\n")
