"""VOC and COCO average precision, and error analysis."""
