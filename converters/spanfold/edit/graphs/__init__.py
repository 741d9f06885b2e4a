"""CUDA and HIP graphs: `join` pairs replays with their capture, and `captured` reads what that leaves."""
