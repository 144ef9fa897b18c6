"""Small datasets in the real ones' layouts. A ground image is a noisy copy of its tile."""

from dataclasses import replace

import cv2
import numpy as np
from scipy.io import savemat

from support.pictures import scene


def save(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix.lower(), image[..., ::-1])[1].tobytes())


def save_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


def touch(paths):
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def save_pair(ground, aerial, seed):
    tile = scene(40, 48, seed)
    save(aerial, tile)
    save(ground, cv2.addWeighted(tile, 0.7, scene(40, 48, 10_000 + seed), 0.3, 0))


def write_cvusa(root, count):
    lines = []
    for number in range(1, count + 1):
        aerial, ground = f"bingmap/19/{number:07}.jpg", f"streetview/panos/{number:07}.jpg"
        save_pair(root / ground, root / aerial, number)
        lines.append(f"{aerial},{ground},streetview/annotations/{number:07}.png\n")
    save_text(root / "splits/val-19zl.csv", "".join(lines))
    return root


def write_cvact(root, utm, val, test, train=()):
    """The splits' indices count from 0; the file counts from 1."""
    ids = [f"_-{number:020}" for number in range(len(utm))]
    for folder, chosen in (("ANU_data_small", [*val, *train]), ("ANU_data_test", test)):
        for n in chosen:
            save_pair(
                root / folder / f"streetview/{ids[n]}_grdView.jpg",
                root / folder / f"satview_polish/{ids[n]}_satView_polish.jpg",
                n,
            )
    sets = {
        name: {"other": 0, "valInd": np.array(chosen)[:, None] + 1.0}
        for name, chosen in (("valSet", val), ("valSetAll", test))
    }
    sets["trainSet"] = {"other": 0, "trainInd": np.array(train)[:, None] + 1.0}
    savemat(root / "ACT_data.mat", {"panoIds": np.array(ids), "utm": np.array(utm), **sets})
    return ids


def write_marked_manifest(root, count=24):
    """Tiles of mixed sizes with a red dot on the camera, whose ground image names its place."""
    rng, lines = np.random.default_rng(0), ["ground,aerial,x,y,metres_per_pixel,group,weather"]
    for number in range(count):
        width, height = (90, 60) if number % 2 else (64, 100)
        x, y = int(rng.integers(4, width - 4)), int(rng.integers(4, height - 4))
        tile = scene(height, width, number) // 2
        ground = cv2.resize(tile, (48, 40))
        tile[y - 1 : y + 1, x - 1 : x + 1] = (255, 0, 0)
        save(root / f"aerial/{number}.png", tile)
        save(root / f"ground/{number}.png", ground)
        town = "Leeds" if number % 3 else "São Paulo"
        lines.append(f"ground/{number}.png,aerial/{number}.png,{x},{y},0.5,{town},dry")
    save_text(root / "manifest.csv", "\n".join(lines) + "\n")
    return root / "manifest.csv"


def with_blank_images(dataset, folder, tile_side):
    """For real index files, whose images cannot be had, and a model that would not look."""
    save(folder / "any.jpg", scene(32, 32))
    blank = np.zeros((tile_side, tile_side, 3), np.uint8)
    return replace(
        dataset,
        queries=[query._replace(path=folder / "any.jpg") for query in dataset.queries],
        gallery=[tile._replace(cut=lambda: blank) for tile in dataset.gallery],
    )


def register(pytester, group, points):
    """As if a package with these entry points were installed."""
    folder = pytester.mkdir(f"{group.replace('.', '_')}-1.dist-info")
    (folder / "METADATA").write_text(f"Name: {group}\nVersion: 1\n")
    lines = (f"{name} = {value}\n" for name, value in points.items())
    (folder / "entry_points.txt").write_text(f"[{group}]\n{''.join(lines)}")
    pytester.syspathinsert()


def write_mosaics(root, count, placeholders=0):
    """Each pair is one picture of 4×4 random squares. The first tiles may be a grey placeholder."""
    rng, lines = np.random.default_rng(0), ["ground,aerial,n"]
    for n in range(count):
        mosaic = rng.integers(0, 256, (4, 4, 3), np.uint8).repeat(8, 0).repeat(8, 1)
        save(root / f"{n}.png", mosaic)
        if n < placeholders:
            save(root / f"grey-{n}.png", np.full_like(mosaic, 200))
        lines.append(f"{n}.png,{'grey-' if n < placeholders else ''}{n}.png,{n}")
    save_text(root / "mosaics.csv", "\n".join(lines))
    return root / "mosaics.csv"


def write_coloured_positions(root, count=48):
    """The red and green of a ground image are the camera's x and y, in 256ths of the tile."""
    save(root / "tile.png", scene(32, 32))
    lines = ["ground,aerial,x,y,metres_per_pixel,n"]
    for n, (x, y) in enumerate(np.random.default_rng(0).integers(64, 192, (count, 2))):
        save(root / f"{n}.png", np.full((32, 32, 3), (x, y, 0), np.uint8))
        lines.append(f"{n}.png,tile.png,{x / 8},{y / 8},2,{n}")
    save_text(root / "positions.csv", "\n".join(lines))
    return root / "positions.csv"
