"""Whether the pages that read public data can be run. Building the docs downloads nothing."""

import os
import sys

FOLDER = os.environ.get("DYADMELSM_DATA")
PAGES = (
    "apim.md",
    "command-line.md",
    "data.md",
    "exports.md",
    "files.md",
    "how-do-i.md",
    "likelihood.md",
    "mediation.md",
    "linear_mixed_models.ipynb",
    "moods_as_a_system.ipynb",
    "one-with-many.md",
    "real_diary.ipynb",
    "reliability.md",
    "state_in_real_time.ipynb",
    "tables.md",
)


def lacks_data(name):
    """Says so if the page must be skipped, or stops if the data are required."""
    if FOLDER or name not in PAGES:
        return False
    if os.environ.get("DYADMELSM_REQUIRE_DATA"):
        sys.exit(f"{name} needs the public data. Name their folder in DYADMELSM_DATA.")
    print(f"{name}: not run, as DYADMELSM_DATA is not set", flush=True)
    return True
