"""Saving a sheet of pictures, without ever replacing an image of the user's."""

import io
from pathlib import Path

import PIL.Image
from PIL import ExifTags

from pytest_cvgl.errors import OptionError
from pytest_cvgl.storage import has_mark, refuse_to_replace, write_whole

_SOFTWARE = "cvgl preview"  # the mark of every sheet that we write
_FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG"}


def check_sheet(output: Path) -> None:
    if not has_mark(output, _SOFTWARE.encode()):
        refuse_to_replace(output)
    if output.suffix.lower() not in _FORMATS:
        raise OptionError(f"Cannot write the sheet to {output}. Name a .jpg or .png with -o.")


def save_sheet(sheet: PIL.Image.Image, output: Path) -> None:
    exif = PIL.Image.Exif()
    exif[ExifTags.Base.Software] = _SOFTWARE
    sheet.save(encoded := io.BytesIO(), _FORMATS[output.suffix.lower()], quality=90, exif=exif)
    write_whole(output, encoded.getvalue())
