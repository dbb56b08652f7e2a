"""The OpenAPI description of the requests and responses."""

from typing import Any

from pydantic import BaseModel, Field


class Detection(BaseModel):
    box: tuple[float, float, float, float] = Field(description="x0, y0, x1, y1 in pixels of the upright image")
    score: float
    class_id: int
    label: str


class DetectionResponse(BaseModel):
    source: str = Field(description="the uploaded file's name, or 'upload' for a raw body")
    width: int
    height: int
    detections: list[Detection] = Field(description="by descending score")


class ModelResponse(BaseModel):
    name: str = Field(description="the bundled model's name, or the model file's name without its directory")
    classes: list[str] = Field(description="the class names, indexed by class_id")
    size: int | tuple[int, int] = Field(description="the network's input size in pixels; [width, height] if not square")


class ErrorResponse(BaseModel):
    detail: str


_ERROR_DESCRIPTIONS = {
    400: "The image cannot be decoded, or a parameter is invalid or unknown",
    401: "The token is missing or incorrect",
    403: "The request is cross-origin",
    408: "The upload timed out",
    413: "The body or the image exceeds a size limit",
    503: "The queue is full",
}
ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {"model": ErrorResponse, "description": description} for status, description in _ERROR_DESCRIPTIONS.items()
}

PARAMETER_SCHEMAS: dict[str, dict[str, Any]] = {
    "score": {"type": "number", "minimum": 0, "maximum": 1, "description": "the minimum score of a detection"},
    "iou": {"type": "number", "minimum": 0, "maximum": 1, "description": "the IoU threshold of NMS"},
    "classes": {"type": "string", "description": "report only these classes, as a,b; may be repeated"},
    "agnostic": {"type": "boolean", "description": "whether boxes of different classes suppress each other"},
}
_FILE_SCHEMA = {"type": "string", "format": "binary"}


def describe_upload_request(parameter_schemas: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Return the OpenAPI fields of a route that takes an image, and these parameters in the query or the form."""
    form_schema = {"type": "object", "properties": {"file": _FILE_SCHEMA, **parameter_schemas}, "required": ["file"]}
    content = {"application/octet-stream": {"schema": _FILE_SCHEMA}, "multipart/form-data": {"schema": form_schema}}
    return {
        "parameters": [{"name": name, "in": "query", "schema": schema} for name, schema in parameter_schemas.items()],
        "requestBody": {"required": True, "content": content},
    }
