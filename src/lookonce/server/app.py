"""The FastAPI application and its routes."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse

from lookonce import __version__
from lookonce.core.errors import InputError, TooLargeError, UsageError
from lookonce.inference.detector import Detector
from lookonce.inference.postprocessing import PostProcessor
from lookonce.media.encoding import encode_image
from lookonce.media.images import SAMPLE_IMAGE_PATH, read_image
from lookonce.server import schema
from lookonce.server.access_control import authorize_request, check_host
from lookonce.server.decoding_budget import DecodingBudget
from lookonce.server.limits import Limits
from lookonce.server.parameters import apply_parameters, group_parameters
from lookonce.server.upload_page import render_upload_page
from lookonce.server.uploads import Upload, UploadReceiver

__all__ = ["Limits", "create_app"]

MAX_PNG_PREVIEW_PIXELS = 4_000_000  # larger previews are JPEG, which is smaller and faster to encode


def create_app(detector: Detector, token: str | None = None, limits: Limits | None = None) -> FastAPI:
    """Create the ASGI application that serves `detector`.

    Args:
        detector: The detector, whose thresholds are the defaults of each request.
        token: The bearer token that clients must send. If None, only loopback host names are accepted.
        limits: The resource limits. Default: `Limits()`.
    """
    limits = limits or Limits()
    # FastAPI's documentation pages load scripts from a CDN, so only /openapi.json is served.
    app = FastAPI(title="lookonce", version=__version__, docs_url=None, redoc_url=None)
    app.add_exception_handler(InputError, _handle_request_error)
    app.add_exception_handler(UsageError, _handle_request_error)
    receiver = UploadReceiver(limits)
    budget = DecodingBudget(limits)
    executor = ThreadPoolExecutor(detector.stream_count)
    for stream_count in {1, detector.stream_count}:  # compile both variants before the first request
        detector.detect(SAMPLE_IMAGE_PATH, detector.postprocessor, stream_count)
    page, page_headers = render_upload_page(detector.postprocessor.score)

    def run_detection(upload: Upload, postprocessor: PostProcessor) -> Response:
        with budget.open_upload(upload, None if detector.tile else max(detector.input_size)) as image:
            # A single request uses all cores, for latency. Concurrent requests use one stream each, for throughput.
            stream_count = detector.stream_count if receiver.queued_count > 1 else 1
            result = detector.detect(image, postprocessor, stream_count, upload.name)
        return Response(json.dumps(result.to_dict()), media_type="application/json")

    def encode_preview(upload: Upload) -> Response:
        with budget.open_upload(upload, None) as image:
            image_format = "png" if image.width * image.height <= MAX_PNG_PREVIEW_PIXELS else "jpeg"
            content = encode_image(read_image(image).pixels, f".{image_format}")
        return Response(content, media_type=f"image/{image_format}")

    @app.post(
        "/detect",
        responses={200: {"model": schema.DetectionResponse}, **schema.ERROR_RESPONSES},
        openapi_extra=schema.describe_upload_request(schema.PARAMETER_SCHEMAS),
    )
    async def detect_objects(request: Request) -> Response:
        """Detect objects in one image, sent as the whole body or as a form's `file`."""
        authorize_request(request.headers, token)
        async with receiver.receive_upload(request) as upload:
            postprocessor = apply_parameters(detector.postprocessor, upload.parameters)
            return await asyncio.wrap_future(executor.submit(run_detection, upload, postprocessor))

    @app.post("/preview", include_in_schema=False)
    async def create_preview(request: Request) -> Response:
        """Return the upright image as PNG or JPEG, for the upload page."""
        authorize_request(request.headers, token)
        async with receiver.receive_upload(request) as upload:
            group_parameters(upload.parameters, allowed_names=())
            return await asyncio.wrap_future(executor.submit(encode_preview, upload))

    @app.get("/model")
    async def get_model(request: Request) -> schema.ModelResponse:
        """Describe the served model."""
        authorize_request(request.headers, token)
        name = Path(detector.model).absolute().name
        return schema.ModelResponse(name=name, classes=list(detector.classes), size=detector.size)

    @app.get("/health", responses={503: {"description": "The queue is full"}})
    async def get_health(request: Request, response: Response) -> dict[str, str | int]:
        """Report whether the server can accept requests. Needs no token, for load balancers."""
        check_host(request.headers, token)
        if receiver.is_overloaded:
            response.status_code = HTTPStatus.SERVICE_UNAVAILABLE
        return {"status": "overloaded" if receiver.is_overloaded else "ok", "requests": receiver.request_count}

    @app.get("/", include_in_schema=False)
    async def get_upload_page(request: Request) -> Response:
        check_host(request.headers, token)
        return HTMLResponse(page, headers=page_headers)

    @app.get("/sample.jpg", include_in_schema=False)
    def get_sample_image() -> Response:
        return Response(SAMPLE_IMAGE_PATH.read_bytes(), media_type="image/jpeg")

    return app


async def _handle_request_error(request: Request, error: Exception) -> Response:
    status = HTTPStatus.CONTENT_TOO_LARGE if isinstance(error, TooLargeError) else HTTPStatus.BAD_REQUEST
    return JSONResponse({"detail": str(error)}, status)
