"""Small recordings that the tests make for themselves."""

from fractions import Fraction

import av
import numpy as np

MILLISECOND = Fraction(1, 1000)


def moving_square(count, width=96, height=64):
    """BGR frames of a red square that crosses a noisy grey scene, a pixel a frame."""
    random = np.random.default_rng(0)
    for index in range(count):
        image = random.integers(100, 130, (height, width, 1), dtype=np.uint8).repeat(3, axis=2)
        left = 8 + index % (width - 32)
        image[8:24, left : left + 16] = (0, 0, 255)
        yield image


def write_clip(
    path,
    images,
    *,
    codec="libx264",
    pixel_format="yuv420p",
    fps=25,
    milliseconds=None,
    sound_seconds=0,
    options=None,
):
    """`milliseconds` stamps each frame, in place of an even `fps`."""
    images = list(images)
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate=fps)
        stream.height, stream.width = images[0].shape[:2]
        stream.pix_fmt = pixel_format
        time_base = MILLISECOND if milliseconds else Fraction(1, fps)
        stream.codec_context.time_base = time_base
        if sound_seconds:
            sound = container.add_stream("aac", rate=8000, layout="mono")
            samples = np.zeros((1, 8000 * sound_seconds), np.float32)
            silence = av.AudioFrame.from_ndarray(samples, format="fltp", layout="mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux(sound.encode(silence) + sound.encode(None))
        for image, stamp in zip(images, milliseconds or range(len(images)), strict=True):
            frame = av.VideoFrame.from_ndarray(image, format="bgr24")
            frame.pts, frame.time_base = stamp, time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path
