"""The hardware that a run was made on."""

import platform
import re
from pathlib import Path

from workbench.processes import usable_cores


def describe() -> dict[str, str]:
    info = Path("/proc/cpuinfo")
    text = info.read_text(encoding="utf-8") if info.exists() else ""
    model = re.search(r"^model name\s*: (.+)", text, re.MULTILINE)
    vectors = [name for name in ("avx512f", "avx2", "sve", "asimd") if f" {name} " in text]
    return {
        "processor": model[1] if model else platform.processor() or platform.machine(),
        "cores": str(usable_cores()),
        "vectors": vectors[0] if vectors else "unknown",
        "system": f"{platform.system()} {platform.machine()}",
    }
