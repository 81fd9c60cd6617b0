"""Example data: one simulated diary, and public sets that other people collected."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from dyadmelsm._util.arguments import checks_arguments
from dyadmelsm.data.datasets.simulated import simulated_diary
from dyadmelsm.data.datasets.simulated_hcv import simulated_hcv
from dyadmelsm.errors import DataError, suggestion
from dyadmelsm.io.packages import read_r_data

FOLDER_VARIABLE = "DYADMELSM_DATA"
_HOST = "https://raw.githubusercontent.com"


@dataclass(frozen=True)
class _Download:
    repository: str
    commit: str
    file: str
    sha256: str


_DYADMLVAR = ("haranse/dyadmlvar", "95deb658a3ec219b06058e401c681d091a7ae923")
_SDAMR = ("cran/sdamr", "62fa9daa1aa561838df55cf63beacac75ae13880")
_DYADR = ("RandiLGarcia/dyadr", "5d317dceb2e278887b9684e172bd79a0c12974af")
_DOWNLOADS = {
    "barkalifa": [
        _Download(
            *_DYADMLVAR,
            "sample1.rdata",
            "bab0cd2217f89eefbfecb9595c48f9d11a4be02d479865142e53f9ff1c8a69bc",
        ),
        _Download(
            *_DYADMLVAR,
            "outcome.rdata",
            "02fe66a2d7859a163c0fe98e98593ac2b4ff028ec34be7e1ee44d8fbc31f6465",
        ),
    ],
    "anchoring": [
        _Download(
            *_SDAMR,
            "anchoring.rda",
            "e00b37e15392e82ecb1cac1f3580d9af430b2813df8b5fc73c644336c6549d9f",
        )
    ],
    "speeddate": [
        _Download(
            *_SDAMR,
            "speeddate.rda",
            "7a83542d1bd9c14a0eb7d9e40e122a05095a6128a6402ebce3f3b93500ae6431",
        )
    ],
    "acitelli": [
        _Download(
            *_DYADR,
            "acipair.RData",
            "a078166a1d2b1a57073a5ad916226e2936940d41c1148fae13f091b8b1e643e5",
        )
    ],
}
_ONLY_FROM_FOLDER = (
    "bl_dyads",
    "bwvi",
    "ifit",
    "kashy",
    "posmood",
    "rast_ferrer",
    "riesby",
    "saeb",
    "twinstut",
)
_SIMULATED = {"diary": simulated_diary, "hcv": simulated_hcv}
NAMES = (*_SIMULATED, *_DOWNLOADS, *_ONLY_FROM_FOLDER)


@checks_arguments
def load_data(name: str = "diary") -> pd.DataFrame:
    """An example data set, as a DataFrame.

    ``"diary"`` and ``"hcv"`` are simulated and need no network. The others are read from the folder that the
    environment variable ``DYADMELSM_DATA`` names or, for ``"barkalifa"``, ``"acitelli"``,
    ``"anchoring"`` and ``"speeddate"``, downloaded once and verified by checksum.
    """
    name = name.removesuffix("_long")
    if name not in NAMES:
        raise DataError(f'There is no example "{name}". {suggestion(name, NAMES)}')
    if name in _SIMULATED:
        return _SIMULATED[name]()
    folder, file = os.environ.get(FOLDER_VARIABLE), f"{name}{'_long' * (name == 'barkalifa')}.csv"
    if folder and (Path(folder) / file).is_file():
        return pd.read_csv(Path(folder) / file)
    remedy = f'Put "{file}" in a folder and name it in the environment variable {FOLDER_VARIABLE}.'
    if name not in _DOWNLOADS:
        raise DataError(f'"{name}" has no download. {remedy}')
    try:
        paths = [_fetch(download) for download in _DOWNLOADS[name]]
    except (OSError, ValueError) as error:
        raise DataError(f'"{name}" could not be downloaded ({error}). {remedy}') from error
    return _TIDY.get(name, lambda frame: frame)(*map(_read_r_data, paths))


def _fetch(download: _Download) -> str:
    import pooch

    url = f"{_HOST}/{download.repository}/{download.commit}/data/{download.file}"
    return pooch.retrieve(
        url, f"sha256:{download.sha256}", download.file, pooch.os_cache("dyadmelsm")
    )


def _read_r_data(path: str) -> pd.DataFrame:
    frame = read_r_data(Path(path))[0]
    return frame.astype(dict.fromkeys(frame.select_dtypes("category"), str))


def _tidy_barkalifa(diary: pd.DataFrame, satisfaction: pd.DataFrame) -> pd.DataFrame:
    wide = diary.merge(satisfaction, on="ID")
    moods = {"Anx.": "anxiety", "Sad.": "sadness", "Vig.": "vigor", "Con.": "contentment"}
    names = {**moods, "pre_D_csi": "csi_pre", "post_D_csi": "csi_post"}
    members = [
        pd.DataFrame({"couple": wide["ID"], "day": wide["DIARYDAY"], "role": role}).assign(
            **{new: wide[f"{prefix}_{old}"] for old, new in names.items()}
        )
        for prefix, role in (("M", "man"), ("W", "woman"))
    ]
    return pd.concat(members).sort_values(["couple", "role", "day"], ignore_index=True)


def _tidy_acitelli(pairs: pd.DataFrame) -> pd.DataFrame:
    names = {
        "SelfPos": "self_pos",
        "OtherPos": "other_pos",
        "Satisfaction": "satisfaction",
        "Tension": "tension",
    }
    return pd.DataFrame(
        {
            "cuplid": pairs["CoupleID"].astype(int),
            "Yearsmar": pairs["Yearsmar"],
            "gender": (pairs["Gender_A"] == "Wife").map({True: -1, False: 1}),
            **{new: pairs[f"{old}_A"] for old, new in names.items()},
            "simhob": pairs["SimHob_A"].round().astype(int),
        }
    )


_TIDY: dict[str, Callable[..., pd.DataFrame]] = {
    "barkalifa": _tidy_barkalifa,
    "acitelli": _tidy_acitelli,
}
