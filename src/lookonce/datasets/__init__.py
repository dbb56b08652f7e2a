"""One Dataset, read from and written to VOC, YOLO, COCO and CSV."""
