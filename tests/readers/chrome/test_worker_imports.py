import subprocess
import sys


def test_a_worker_decodes_json_without_loading_pyarrow():
    script = "import sys, spanfold.readers.chrome.json.salvage; sys.exit('pyarrow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
