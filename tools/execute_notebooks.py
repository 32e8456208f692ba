"""Re-execute the lessons in place, so that running this twice leaves no diff.

Usage: python tools/execute_notebooks.py [NOTEBOOK ...]
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

from workbench.course.demo import WIDGET_VIEW
from workbench.plumbing.saving import write_whole

NOTEBOOKS = Path(__file__).resolve().parents[1] / "notebooks"
CELL_TIMEOUT_SECONDS = 300
PORTABLE_METADATA = {
    "kernelspec": {"display_name": "Python 3 (ipykernel)", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}


def kernel_manager(socket_folder: Path) -> AsyncKernelManager:
    # With no folders to search, "python3" can only mean the interpreter that runs this script.
    specs = KernelSpecManager(kernel_dirs=[])
    # ipykernel warns about unencrypted TCP, so use socket files where they exist.
    sockets = {"transport": "ipc", "ip": str(socket_folder / "k")} if os.name == "posix" else {}
    return AsyncKernelManager(kernel_name="python3", kernel_spec_manager=specs, **sockets)


def execute(notebook: nbformat.NotebookNode, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as socket_folder:
        NotebookClient(
            notebook,
            km=kernel_manager(Path(socket_folder)),
            timeout=CELL_TIMEOUT_SECONDS,
            record_timing=False,
            coalesce_streams=True,
            resources={"metadata": {"path": str(folder)}},
        ).execute(cleanup_kc=True)


def make_portable(notebook: nbformat.NotebookNode) -> None:
    """Remove versions, timings, widget state and whatever else an editor has left behind."""
    notebook.metadata = nbformat.from_dict(PORTABLE_METADATA)
    for cell in notebook.cells:
        cell.metadata = {"tags": cell.metadata.tags} if cell.metadata.get("tags") else {}
        for output in cell.get("outputs", []):  # a widget dies with its kernel; its picture stays
            output.get("data", {}).pop(WIDGET_VIEW, None)


def stderr_of(notebook: nbformat.NotebookNode) -> str:
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", []))
    return "".join(output.text for output in outputs if output.get("name") == "stderr")


def refresh(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    try:
        execute(notebook, path.parent)
    except CellExecutionError as error:
        sys.exit(f"{path.name} is unchanged, because a cell failed:\n{error}")
    # Warnings name this machine's paths, and would fail the comparison on any other.
    if warnings := stderr_of(notebook):
        sys.exit(f"{path.name} is unchanged, because a cell wrote to stderr:\n{warnings}")
    make_portable(notebook)
    write_whole(path, nbformat.writes(notebook) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description="Re-execute the lessons in place.")
    parser.add_argument("notebooks", nargs="*", type=Path, help="default: every lesson")
    for path in parser.parse_args().notebooks or sorted(NOTEBOOKS.glob("*.ipynb")):
        refresh(path)
        print(f"executed {path.name}")


if __name__ == "__main__":
    main()
