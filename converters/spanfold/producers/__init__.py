"""What PyTorch, vLLM, SGLang, NCCL and ggml call things."""
