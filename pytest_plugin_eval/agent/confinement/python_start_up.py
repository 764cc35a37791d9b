"""Has every Python that finds a folder on PYTHONPATH start one module of `in_python/`."""

from __future__ import annotations

import shutil
from pathlib import Path

# It then steps aside for the `sitecustomize` that this Python would have imported.
_SITECUSTOMIZE = """\
import sys

if sys.version_info >= (3, 8):
    import _plugin_eval_{module}

    _plugin_eval_{module}.{function}({argument!r})
sys.path[:] = [entry for entry in sys.path if entry != {folder!r}]
this = sys.modules.pop("sitecustomize")
try:
    import sitecustomize
except ImportError:
    sys.modules["sitecustomize"] = this
"""


def install(folder: Path, module: str, argument: str, function: str = "start") -> None:
    """Fill the folder, so that `function(argument)` of that module is called."""
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(
        Path(__file__).parent / "in_python" / f"{module}.py", folder / f"_plugin_eval_{module}.py"
    )
    text = _SITECUSTOMIZE.format(module=module, function=function, argument=argument, folder=str(folder))
    (folder / "sitecustomize.py").write_text(text, "utf-8")
