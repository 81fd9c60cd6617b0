"""Installs a wheel and a git URL, each with pip and with uv, outside the checkout, and fits a model.

Run it as `./run installs`. It takes the last commit, and several minutes.
"""

import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
FIT = """
import dyadmelsm as dm
data = dm.DyadData(dm.load_data(), dyad="couple", partner="gender", day="day")
fit = dm.Model(dm.Formula("pa ~ na + (1 | person)", "sigma ~ (1 | person)"), data).fit(random_seed=1, progressbar=False)
fit.save("fit.nc")
assert dm.load("fit.nc").diagnostics.ok and "site-packages" in dm.__file__
"""


def main(folder):
    def run(*command):
        subprocess.run(list(map(str, command)), cwd=folder, check=True)

    url = f"git+{CHECKOUT.as_uri()}"
    run(sys.executable, "-m", "venv", "tools")
    run(folder / "tools/bin/pip", "install", "--quiet", "uv")
    run(folder / "tools/bin/pip", "wheel", "--quiet", "--no-deps", url)
    sources = {"wheel": next(folder.glob("*.whl")), "git": url}
    for installer, (kind, source) in product(("pip", "uv"), sources.items()):
        python = folder / f"{installer}-{kind}" / "bin" / "python"
        run(sys.executable, "-m", "venv", python.parents[1])
        if installer == "pip":
            run(python, "-m", "pip", "install", "--quiet", source)
        else:
            run(folder / "tools/bin/uv", "pip", "install", "--quiet", "--python", python, source)
        run(python, "-c", FIT)
        print(f"{installer}, {kind}: fitted", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
