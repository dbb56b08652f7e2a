"""Appends non-maximum suppression to an ONNX graph."""

import numpy as np
import onnx
from onnx import numpy_helper

_NMS_GRAPH = f"""
nms (uint8[N, H, W, 3] images, float[N, K, 4] boxes, float[N, K, C] scores) => (float[n, 7] detections) {{
    nms_input_shape = Shape(images)
    nms_input_sides = Gather(nms_input_shape, nms_width_and_height_axes)
    nms_extent = Cast<to = {onnx.TensorProto.FLOAT}>(nms_input_sides)
    nms_positive_boxes = Relu(boxes)
    nms_clipped_boxes = Min(nms_positive_boxes, nms_extent)
    nms_class_scores = Transpose<perm = [0, 2, 1]>(scores)
    nms_indices = NonMaxSuppression(nms_clipped_boxes, nms_class_scores, nms_max_count, nms_iou, nms_score)
    nms_box_indices = Gather<axis = 1>(nms_indices, nms_image_and_box_columns)
    nms_boxes = GatherND(nms_clipped_boxes, nms_box_indices)
    nms_flat_scores = GatherND(nms_class_scores, nms_indices)
    nms_scores = Unsqueeze(nms_flat_scores, nms_one)
    nms_float_indices = Cast<to = {onnx.TensorProto.FLOAT}>(nms_indices)
    nms_image_indices, nms_class_ids, nms_unused = Split<axis = 1>(nms_float_indices)
    nms_rows = Concat<axis = 1>(nms_image_indices, nms_boxes, nms_scores, nms_class_ids)
    nms_count = Shape(nms_flat_scores)
    nms_sorted_scores, nms_order = TopK(nms_flat_scores, nms_count)
    detections = Gather(nms_rows, nms_order)
}}"""


def add_nms(model: onnx.ModelProto, score: float, iou: float) -> None:
    """Add the first output `detections` to `model`, in place.

    Its rows (n, 7) are (image index, x0, y0, x1, y1, score, class id), in descending order of score.
    """
    float_constants = {"iou": [iou], "score": [score]}
    integer_constants = {
        "width_and_height_axes": [2, 1, 2, 1],
        "max_count": [2**31 - 1],
        "image_and_box_columns": [0, 2],
        "one": [1],
    }
    for constants, dtype in ((float_constants, np.float32), (integer_constants, np.int64)):
        model.graph.initializer.extend(
            numpy_helper.from_array(np.array(value, dtype), f"nms_{name}") for name, value in constants.items()
        )
    nms_graph = onnx.parser.parse_graph(_NMS_GRAPH)
    model.graph.node.extend(nms_graph.node)
    model.graph.output.insert(0, nms_graph.output[0])
