"""Loose image files, opened as a user would open them: through a CSV manifest."""

from pytest_cvgl import open_dataset


def open_pairs(ground, aerial, **arguments):
    folder = ground[0].parent
    rows = "".join(f"{one},{other}\n" for one, other in zip(ground, aerial, strict=True))
    (folder / "manifest.csv").write_text(f"ground,aerial\n{rows}")
    return open_dataset("csv", folder, **arguments)


def read(path, **arguments):
    """The file's pixels, which must be the same as a ground image and as a tile."""
    dataset = open_pairs([path], [path], **arguments)
    pixels = dataset.queries[0].read()
    assert (pixels.dtype, pixels.flags.c_contiguous, pixels.flags.writeable) == ("u1", True, True)
    assert (pixels == dataset.gallery[0].read()).all()
    return pixels
