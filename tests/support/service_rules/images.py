"""Which images a model and its service take. Pillow decodes them, as a service would."""

import base64
import io
import math
from functools import lru_cache

from .judge import Refusal, rule
from .services import MB

_KINDS = ("image", "image_url", "input_image")


def _inline(parts):
    """(place, media type, base64) of each image whose bytes are in the request."""
    for place, part in parts:
        if part["type"] == "image" and part["source"]["type"] == "base64":
            yield place, part["source"]["media_type"], part["source"]["data"]
        elif part["type"] in ("image_url", "input_image"):
            url = part["image_url"]["url"] if part["type"] == "image_url" else part.get("image_url")
            if url and url.startswith("data:"):
                media_type, _, data = url.removeprefix("data:").partition(";base64,")
                yield place, media_type, data


@lru_cache(maxsize=32)
def _decoded(data):
    """(media type, width, height), or None for what cannot be decoded to its last pixel."""
    from PIL import Image

    try:
        with Image.open(io.BytesIO(base64.b64decode(data, validate=True))) as image:
            image.load()
            return Image.MIME[image.format], *image.size
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return None


@rule()
def text_only_model(sent):
    """Source: the model's row."""
    for place, part in sent.new_parts:
        if part["type"] in _KINDS and not sent.model.images:
            yield Refusal(f"{place}: unknown variant `{part['type']}`, expected `text`", place)


@rule("chat")
def image_role(sent):
    """Source: openai's types/chat/chat_completion_tool_message_param.py and its siblings."""
    for place, message in sent.new_items:
        parts = message["content"] if isinstance(message.get("content"), list) else ()
        if message["role"] != "user" and any(part["type"] in _KINDS for part in parts):
            yield Refusal("Image URLs are only allowed for messages with role 'user'.", place)


@rule()
def image_type(sent):
    """Source: anthropic's types/base64_image_source_param.py,
    github.com/anthropics/claude-code/issues/15746.
    """
    for place, media_type, data in _inline(sent.new_parts):
        if media_type not in sent.service.image_types:
            message = f"{place}: unsupported image format {media_type}"
            yield Refusal(message, place, "invalid_image_format")
        if sent.api == "messages" and (found := _decoded(data)) and found[0] != media_type:
            yield f"{place}: Image does not match the provided media type {media_type}"


@rule()
def image_bytes(sent):
    """Source: the service's row."""
    for place, _, data in _inline(sent.new_parts):
        if (most := sent.service.image_bytes) and len(data) * 3 // 4 > most:
            message = f"{place}: image exceeds {round(most * 4 / 3 / MB)} MB maximum, in base64"
            yield Refusal(message, place, "image_too_large")


@rule()
def image_decodes(sent):
    """Source: hearsay."""
    for _, _, data in _inline(sent.new_parts):
        if _decoded(data):
            continue
        if sent.api == "messages":
            yield "Could not process image"
        message = "The image data you provided does not represent a valid image."
        yield Refusal(message, code="image_parse_error")


@rule()
def image_count(sent):
    """Source: the service's row and the model's."""
    most = sent.model.image_count or sent.service.image_count
    if most and any(part["type"] in _KINDS for _, part in sent.new_parts):
        count = sum(part["type"] in _KINDS for part in sent.parts)
        if count > most:
            yield f"Too many images in the request: {count} > {most}"


@rule()
def image_pixels(sent):
    """Source: the service's row."""
    service, side, images = sent.service, sent.service.image_side, list(_inline(sent.new_parts))
    if images and service.image_side_of_many:
        every = list(_inline((sent.field, part) for part in sent.parts))
        if len(every) > 20:
            side, images = service.image_side_of_many, every
    for place, _, data in images:
        _, width, height = _decoded(data) or ("", 0, 0)
        patches = math.ceil(width / 32) * math.ceil(height / 32)
        if side and max(width, height) > side:
            yield (
                f"{place}.image.source.base64.data: At least one of the image dimensions exceed "
                f"max allowed size: {side} pixels"
            )
        if patches > (service.image_patches or patches):
            yield Refusal(f"The image needs {patches} patches, which is too many.", place)
