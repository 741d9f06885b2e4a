import gzip

from tests.support import FIXTURES
from tools.gpu_fixtures import contents

for name, content in contents().items():
    (FIXTURES / "gpu" / name).write_bytes(gzip.compress(content, mtime=0))
