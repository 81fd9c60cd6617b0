"""Runs the Python blocks of each page, or of those named, as one script in a scratch folder."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

DOCS = Path(__file__).resolve().parent
DATA = os.environ.get("DYADMELSM_DATA")
NEEDS_PUBLIC_DATA = ("apim.md", "data.md", "files.md", "likelihood.md")


def run(page):
    code = "\n".join(
        re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    )
    if not code:
        return
    if page.name in NEEDS_PUBLIC_DATA and not DATA:
        print(f"{page.name}: skipped, as DYADMELSM_DATA is not set")
        return
    with tempfile.TemporaryDirectory() as folder:
        for file in Path(DATA, "as-saved").glob("*") if DATA else ():
            shutil.copyfile(file, Path(folder, file.name))
        Path(folder, "page.py").write_text(code, "utf-8")
        environment = {**os.environ, "MPLBACKEND": "agg"}
        done = subprocess.run(
            [sys.executable, "page.py"], cwd=folder, env=environment, capture_output=True, text=True
        )
    if done.returncode:
        sys.exit(f"{page.name} failed:\n{done.stderr[-3000:]}")
    print(f"{page.name}: ran", flush=True)


if __name__ == "__main__":
    for path in [DOCS / name for name in sys.argv[1:]] or [
        DOCS.parent / "README.md",
        *sorted(DOCS.glob("*.md")),
    ]:
        run(path)
