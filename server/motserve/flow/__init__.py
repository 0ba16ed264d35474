"""What moved between two small grey copies of a stream's frames."""
