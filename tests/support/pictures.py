"""Real image files, since the mock decodes what it is sent."""

import io

from PIL import Image


def picture(width=8, height=8, kind="PNG"):
    file = io.BytesIO()
    Image.new("L", (width, height)).save(file, kind)
    return file.getvalue()
