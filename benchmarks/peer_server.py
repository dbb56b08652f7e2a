"""Serves an Ultralytics model with FastAPI and uvicorn, as lookonce does. Usage: peer_server.py MODEL SIZE"""

import asyncio
import os
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import uvicorn
from fastapi import FastAPI, Request, Response
from ultralytics import YOLO


def run_server(model: str, size: int) -> None:
    app = FastAPI()
    thread_state = threading.local()  # a YOLO object is not thread-safe
    executor = ThreadPoolExecutor(os.process_cpu_count())

    def run_detection(data: bytes) -> Response:
        if (pixels := cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)) is None:
            return Response(status_code=400)
        if not hasattr(thread_state, "detector"):
            thread_state.detector = YOLO(model, task="detect")
        boxes = thread_state.detector(pixels, imgsz=size, rect=False, verbose=False)[0].boxes
        return Response(str(boxes.data.tolist()), media_type="application/json")

    @app.post("/detect")
    async def detect_objects(request: Request) -> Response:
        return await asyncio.wrap_future(executor.submit(run_detection, await request.body()))

    listener = socket.create_server(("127.0.0.1", 0))
    print(f"serving at http://127.0.0.1:{listener.getsockname()[1]}/", flush=True)
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


if __name__ == "__main__":
    run_server(sys.argv[1], int(sys.argv[2]))
