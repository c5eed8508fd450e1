"""Finding and decoding recordings, and operations on their samples."""
