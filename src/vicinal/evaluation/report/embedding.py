"""Pictures as data URIs."""

from base64 import b64encode
from io import BytesIO
from typing import Any

from PIL import Image


def data_uri(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{b64encode(content).decode('ascii')}"


def image_uri(image: Image.Image, file_format: str, **options: Any) -> str:
    file = BytesIO()
    image.save(file, file_format, **options)
    return data_uri(file.getvalue(), f"image/{file_format}")
