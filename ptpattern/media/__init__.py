"""Files of images and sound: finding them, also inside a zip, and decoding them within limits."""
