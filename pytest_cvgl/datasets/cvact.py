"""CVACT_val and CVACT_test."""

from pathlib import Path

import numpy as np
from scipy.io import loadmat
from scipy.io.matlab import MatReadError
from scipy.spatial import KDTree

from pytest_cvgl.datasets.index_files import first_existing, for_split, locate
from pytest_cvgl.datasets.records import Dataset, Query, Tile
from pytest_cvgl.errors import DataError
from pytest_cvgl.lfs import refuse_lfs_pointer

NEAR_METRES = 5
# folder, struct in ACT_data.mat, its field of indices, official size
TRAIN = ("ANU_data_small", "trainSet", "trainInd", 35_532)
VAL = ("ANU_data_small", "valSet", "valInd", 8_884)
TEST = ("ANU_data_test", "valSetAll", "valInd", 92_802)  # despite the struct's name
MAT = "ACT_data.mat"
MAT_ADVICE = (
    "It is not in the image download: get it from github.com/Liumouliu/OriCNN, and put it in "
    "the dataset's folder or name it with --cvgl-data-arg mat=PATH."
)


def read_val(path: Path, split: str, mat: Path | None = None) -> Dataset:
    return _read(path, mat, *for_split({"test": VAL, "val": VAL, "train": TRAIN}, split))


def read_test(path: Path, split: str, mat: Path | None = None) -> Dataset:
    return _read(path, mat, *for_split({"test": TEST, "train": TRAIN}, split))


def _read(
    path: Path, mat: Path | None, folder: str, struct: str, field: str, official: int
) -> Dataset:
    layouts = [f"{folder}/streetview", f"CVACT/{folder}/streetview", "streetview"]
    images = locate(path, layouts, f"Point at the folder that holds {folder}/.").parent
    places = [str(place / MAT) for place in (images.parent, images, images.parent / VAL[0])]
    mat = mat or first_existing(Path.cwd(), [*places, MAT])
    if mat is None or not mat.is_file():
        raise DataError(f"Found no {mat or MAT} in {images.parent}, {images} or here. {MAT_ADVICE}")
    refuse_lfs_pointer(mat, DataError)
    ids, utm = _read_mat(mat, struct, field)

    ground, aerial = images / "streetview", images / "satview_polish"
    neighbours = KDTree(utm).query_ball_point(utm, NEAR_METRES)
    queries, gallery = [], []
    for name, (east, north), near in zip(ids, utm.tolist(), neighbours, strict=True):
        point, nearby = (east, north, 0.0), tuple(ids[other] for other in near)
        gallery.append(Tile(name, aerial / f"{name}_satView_polish.jpg", point))
        queries.append(Query(name, ground / f"{name}_grdView.jpg", name, point, nearby=nearby))
    return Dataset(queries, gallery, official_queries=official, north_in_the_middle=True)


def _read_mat(mat: Path, struct: str, field: str) -> tuple[list[str], np.ndarray]:
    try:
        content = loadmat(mat, variable_names=["panoIds", "utm", struct], simplify_cells=True)
        chosen = np.atleast_1d(content[struct][field]).astype(int) - 1
        if chosen.min() < 0:
            raise ValueError("its indices must count from 1")
        ids = [name.strip() for name in np.atleast_1d(content["panoIds"])[chosen].tolist()]
        # float32 would step by half a metre at Canberra's northing.
        return ids, np.atleast_2d(content["utm"]).astype(np.float64)[chosen]
    except (MatReadError, OSError, LookupError, ValueError, NotImplementedError) as error:
        raise DataError(
            f"{mat} should hold panoIds, utm and {struct}.{field} ({error!r}). {MAT_ADVICE}"
        ) from error
