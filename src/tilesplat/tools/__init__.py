"""What is built on the renderer: framing, camera paths, pictures, metrics and timing."""
