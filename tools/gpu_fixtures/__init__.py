"""Makes the files of fixtures/gpu/ from a seeded simulation: python -m tools.gpu_fixtures"""

from tools.gpu_fixtures import formats
from tools.gpu_fixtures.training import simulate


def contents():
    """Each file's name, with its content before compression."""
    [alone] = simulate(1)
    return {
        **{f"train/rank{rank.number}.json.gz": formats.kineto(rank) for rank in simulate(2)},
        "nsys.sqlite.gz": formats.nsys(alone),
        "rocprof.json.gz": formats.rocprof(alone),
        "jax.xplane.pb.gz": formats.xplane(alone),
        "torch.pftrace.gz": formats.perfetto(alone),
    }
