import warnings

import pytest

import spanfold
from spanfold.producers.patterns import matches
from tests.analysis.summary.traces import column, span, trace, training_step
from tests.support import shared


@pytest.mark.parametrize(
    ("name", "group"),
    [
        ("ncclDevKernel_AllGather_RING_LL(ncclDevKernelArgsStorage<4096ul>)", "communication"),
        ("void pytorch_flash::flash_fwd_kernel<Traits>(Params)", "attention"),
        ("FLASH_ATTN_EXT", "attention"),
        ("Cijk_Alik_Bljk_BBS_BH", "matmul"),
        ("MUL_MAT f16 m=128", "matmul"),
        ("FullyConnected", "matmul"),
        ("q::ConvLayer_s1.opt", "matmul"),
        ("q::ConvLayer.opt.weights_to_vtcm", "copy"),
        ("MUL_MAT_ID", "MLP/MoE"),
        ("forward.gate_up_base", "MLP/MoE"),
        ("RMS_NORM", "norm"),
        ("attn_norm-3", "norm"),
        ("ffn_norm", "norm"),
        ("post_attention_layernorm", "norm"),
        ("forward.input_pack", "copy"),
        ("fill", "other"),
    ],
)
def test_built_in_groups(tmp_path, name, group):
    assert spanfold.summary(trace(tmp_path, [span("kernel", name, 0, 5)]), "group")["name"].to_pylist() == [
        group
    ]


def operator(name, op=None):
    builder = spanfold.Builder("test")
    builder.span(name, 0, 5, role="operator", op=op, layer=3)
    return builder.build()


@pytest.mark.filterwarnings("ignore:.*in no known block")
@pytest.mark.parametrize(
    ("name", "op", "block", "kind"),
    [
        ("ffn_up-3", "MUL_MAT", "MLP/MoE", "matmul"),
        ("attn_out-3", "MUL_MAT", "attention", "matmul"),
        ("kq-3", "MUL_MAT", "attention", "attention core"),
        ("ffn_moe_probs-3", "SOFT_MAX", "MLP/MoE", "elementwise"),
        ("attn_norm-3", "MUL", "norm", "elementwise"),
        ("ffn_inp-3", "ADD", "other", "elementwise"),
        ("cache_k_l3 (view)", "SET_ROWS", "attention", "copy"),
        ("result_output", "MUL_MAT", "head", "matmul"),
        ("/layer.0/attention/output/dense/MatMul", "MatMul", "attention", "matmul"),
        ("/layer.0/attention/output/LayerNorm/Add", "LayerNormalization", "norm", "elementwise"),
        ("/model/layers.0/attn/GQA", "GroupQueryAttention", "attention", "attention core"),
        ("/model/embed_tokens/Gather", "Gather", "embedding", "copy"),
        ("r1_nchwc", "FusedConv", "other", "matmul"),
        ("all-reduce-start.1", "all-reduce-start", "other", "communication"),
        ("fusion.7", "convolution fusion", "other", "matmul"),
        ("loop_add_fusion", "loop_add_fusion.2", "other", "elementwise"),
        ("nvjet_tst_192x192_64x4_2x1_v_bz_coopB_TNN", None, "other", "matmul"),
        ("volta_sgemm_128x64_nn", None, "other", "matmul"),
        ("fbgemm_gpu::permute_2D_data_kernel", None, "other", "other"),
        ("_ZN5aiter24add_rmsnorm_quant_kernelIDF16bE", None, "norm", "elementwise"),
        ("kernel_unified_attention_2d", None, "attention", "attention core"),
        ("triton_poi_fused__to_copy_addmm_gelu_view_24", None, "MLP/MoE", "elementwise"),
        ("elementwise_kernel<128, direct_copy_kernel_cuda>", None, "other", "copy"),
        ("ncclDevKernel_SendRecv", None, "other", "communication"),
    ],
)
def test_block_and_kind_are_answered_apart(name, op, block, kind):
    found = [spanfold.summary(operator(name, op), by)["name"].to_pylist() for by in ("block", "kind")]
    assert found == [[block], [kind]]


@pytest.mark.parametrize(
    ("pattern", "taken", "left"),
    [
        (
            "*gemm*",
            ["GEMM", "sm90_gemm_f32", "s1688gemm", "ImplicitGemmConv", "a_sgemm"],
            ["fbgemm", "Gemma"],
        ),
        ("*expert*", ["fused_experts", "MoEExpert"], ["expertise"]),
        ("*norm", ["RMSNorm", "input_layernorm"], ["enorm", "norm_3"]),
        ("*all*reduce*", ["allreduce", "all_reduce", "ncclAllReduce"], ["small_reduce"]),
        ("**gemm**", ["fbgemm", "Gemma"], ["gem_m"]),
    ],
)
def test_a_star_stands_for_whole_words(pattern, taken, left):
    assert matches(taken + left, [pattern]) == [True] * len(taken) + [False] * len(left)


@pytest.mark.filterwarnings("ignore:.*no known kind")
@pytest.mark.parametrize("by", ["group", "kind"])
def test_the_matrix_products_of_a_model_that_uses_fbgemm(by):
    table = spanfold.summary(spanfold.read(shared("formats/kineto/traces/two-ranks")), by)
    assert round(column(table, "self", basis="device")["matmul"] / 1e6, 2) == 137.39


def test_rules_see_the_operators_of_a_graphs_capture():
    replay, capture = (
        spanfold.read(shared(f"formats/graphs/samples/vllm-decode{end}.json.gz")) for end in ("", "-capture")
    )
    table = spanfold.summary(replay, "group", groups={"MoE": ["vllm::moe_forward"]}, capture=capture)
    assert column(table, "self", basis="device")["MoE"] == 7_171_530


def test_a_pattern_that_only_one_side_matches_gets_no_warning():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        spanfold.diff(operator("old"), operator("new"), groups={"both": ["old", "new", "neither"]})
    assert [str(each.message).partition(";")[0] for each in caught] == [
        "in the groups, nothing matches 'neither'"
    ]


def kind_of(folder, kernel, operator=None):
    events = [span("cuda_runtime", "cudaLaunchKernel", 1, 2, correlation=1)]
    events += [span("cpu_op", operator, 0, 5)] if operator else []
    profile = trace(folder, [*events, span("kernel", kernel, 10, 5, correlation=1)])
    [kind] = column(spanfold.summary(profile, "kind"), "self", basis="device")
    return kind


@pytest.mark.parametrize(
    ("operator", "kernel", "kind"),
    [
        ("aten::cudnn_convolution", "cudnn::ops::nchwToNhwcKernel<float>", "matmul"),
        ("aten::_scaled_mm_v2", "elementwise_kernel", "matmul"),
        ("aten::sum", "gemv_kernel", "elementwise"),
        ("vllm::unified_attention_with_output", "reduce_segments", "attention core"),
        ("_C::rms_norm", "vectorized_copy", "elementwise"),
        ("Torch-Compiled Region: 0/0", "sgemm", "matmul"),
        ("_LayerNormLinear", "nvjet_tst_128x256", "matmul"),
        ("trtllm::fp4_block_scale_moe_runner", "bmm_E2m1_E2m1E2m1_Fp32_t128x8x512", "matmul"),
        ("symm_mem::fused_matmul", "ncclDevKernel_AllGather", "communication"),
        ("fsdp::all_gather_copy_in", "multi_tensor_apply_kernel", "copy"),
    ],
)
def test_a_kernel_s_kind_is_first_that_of_its_operator(tmp_path, operator, kernel, kind):
    assert kind_of(tmp_path, kernel, operator) == kind


@pytest.mark.filterwarnings("ignore:.*no known kind")
@pytest.mark.parametrize(
    ("kernel", "kind"),
    [
        ("bmm_MxE4m3_MxE2m1MxE4m3_Fp32_t128x8x512_s3_TN_transOut_clmp_swiGlu_dynB_sm100f", "matmul"),
        ("bmm_Bfloat16_MxE2m1MxE4m3_Fp32_t128x8x256_s4_TN_transOut", "matmul"),
        ("fused_moe_kernel", "matmul"),
        ("_ZN5aiter59fmoe_stage1_bf16_pertokenFp8_blockscale_g1u1_32x128_3tg_pf3E", "matmul"),
        ("void deep_gemm::sm90_fp8_gemm_1d2d_impl<0u>(float*)", "matmul"),
        ("void deep_gemm::transpose_fp32<512u>(float const*)", "copy"),
        ("void deep_gemm::sm100_fp8_paged_mqa_logits<1u>(int)", "attention core"),
        ("_ZN5aiter42pa_bf16_pertokenFp8_gqa10_1tg_4w_mtp3_msk1E", "attention core"),
        ("void flashinfer::PersistentVariableLengthMergeStatesKernel<8u>(float*)", "attention core"),
        ("fmhaSm100fKernel_QkvBfloat16OBfloat16H64PagedKvCausalP64VarSeqQ128", "attention core"),
        ("void moe::dev::finalize::finalizeKernel<KernelParams>(KernelParams)", "elementwise"),
        ("void moe::dev::routing::routingIndicesBlockKernel<SoftmaxPostprocess>()", "other"),
        ("triton_poi_fused_add_all_reduce_mul_1", "elementwise"),
        ("a2a_dispatch_send_kernel", "communication"),
    ],
)
def test_without_an_operator_the_name_tells_the_kind(tmp_path, kernel, kind):
    assert kind_of(tmp_path, kernel) == kind


@pytest.mark.parametrize(("name", "share"), [("triton-names", 0.3), ("comm-names", 0.8)])
def test_what_communicates(name, share):
    table = spanfold.summary(spanfold.read(shared(f"formats/misread/{name}")), "device")
    exposed, busy = (sum(table[each].to_pylist()) for each in ("exposed_communication_ns", "busy_ns"))
    assert exposed / busy == pytest.approx(share)


def test_the_exchange_of_experts_in_deepseek_s_traces():
    profile = spanfold.read(shared("formats/misread/expert-exchange-kernels.json"))
    [row] = spanfold.summary(profile, "device").to_pylist()
    assert (row["compute_ns"], row["exposed_communication_ns"]) == (200_000, 500_000)


def test_much_device_time_of_no_known_kind_is_told(tmp_path):
    profile = trace(tmp_path, [span("kernel", "sgemm", 0, 6), span("kernel", "mine", 10, 4)])
    with pytest.warns(spanfold.SpanfoldWarning, match="40% of device time is of no known kind"):
        spanfold.summary(profile, "kind")


def test_a_profile_that_has_no_blocks_says_so():
    with pytest.warns(spanfold.SpanfoldWarning, match="100% of the matrix products.*--by kind"):
        spanfold.summary(operator("aten::mm"), "block")


def test_a_kernel_that_no_rule_names_takes_its_operators_group(tmp_path):
    table = spanfold.summary(trace(tmp_path, training_step()), "group")
    expected = {"matmul": 40_000, "communication": 25_000, "copy": 20_000, "norm": 10_000}
    assert column(table, "self", basis="device") == expected


def test_qnn_groups_with_others_and_empty_groups():
    profile = spanfold.read(shared("formats/qnn/samples/layers_constructed.json"))
    table = spanfold.summary(
        profile, "group", groups=shared("formats/qnn/samples/layers_groups_constructed.json")
    )
    expected = {"others": 30_500, "MLP": 27_000, "Attention": 19_500, "Norm": 3000}
    assert column(table, "self", unit="cycles") == expected
    with pytest.warns(spanfold.SpanfoldWarning, match="nothing matches 'absent'"):
        table = spanfold.summary(profile, "group", groups={"none": ["absent"]})
    assert column(table, "self", unit="cycles") == {"others": 80_000, "none": 0}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_only_the_star_is_special_in_a_rule_file(tmp_path, encoding):
    profile = trace(tmp_path, [span("kernel", "Größe[1] (a+b)", 0, 5), span("kernel", "größe1 a", 9, 2)])
    (tmp_path / "rules.toml").write_text('mine = ["größe[1] (*"]\r\n', encoding=encoding)
    table = spanfold.summary(profile, "group", groups=tmp_path / "rules.toml")
    assert column(table, "self") == {"mine": 5000, "others": 2000}


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.toml", "a = 1", "list of patterns"),
        ("a.json", "{", "list of patterns"),
        ("a.csv", "x,y", "columns"),
    ],
)
def test_a_bad_rule_file_is_refused(tmp_path, name, text, cause):
    profile = trace(tmp_path, training_step())
    (tmp_path / name).write_text(text)
    with pytest.raises(spanfold.SpanfoldError, match=cause):
        spanfold.summary(profile, "group", groups=tmp_path / name)


@pytest.mark.parametrize(("path", "block"), [("output", "head"), ("encoder.layer.0.output", "other")])
@pytest.mark.filterwarnings("ignore:.*in no known block")
def test_only_the_model_s_own_output_module_is_its_head(path, block):
    builder = spanfold.Builder("test")
    module = builder.span("nn.Module: Linear_0", 0, 5, role="module", args={"Module path": path})
    builder.span("aten::mm", 0, 5, parent=module, role="operator")
    assert column(spanfold.summary(builder.build(), "block"), "self")[block] == 5
