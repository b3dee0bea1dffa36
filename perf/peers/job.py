"""How a peer gets its job from harness.peer, times it, and hands back the result."""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

_PATH = Path(sys.argv[1])
job = json.loads(_PATH.read_text())
clock = time.process_time if os.environ.get("PERF_CPU_TIME") else time.perf_counter


def reply(**result: Any) -> None:
    _PATH.write_text(json.dumps(result))
