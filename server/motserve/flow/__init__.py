"""What moved between two small grey copies of a stream's frames. It runs on every frame, so its loops are compiled."""
