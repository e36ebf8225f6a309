"""Make the videos on which docs/score.md measures time and memory: python docs/long_clips.py VIDEO FOLDER"""

import sys
from pathlib import Path

import av

FPS, SECONDS, REPEATS = 25, 5, 120


def main(source: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, detail in (("sharp", 1), ("soft", 8)):
        with av.open(source) as original, av.open(folder / f"{name}.mp4", "w") as short:
            stream = short.add_stream("libx264", FPS, {"preset": "ultrafast", "crf": "26"}, width=1920, height=1080)
            for index, frame in zip(range(FPS * SECONDS), original.decode(video=0), strict=False):
                large = frame.reformat(1920 // detail, 1080 // detail).reformat(1920, 1080)
                large.pts, large.time_base = index, 1 / stream.codec_context.framerate
                short.mux(stream.encode(large))
            short.mux(stream.encode())
        with av.open(folder / f"{name}.mp4") as short, av.open(folder / f"{name}-10min.mp4", "w") as long:
            stream = long.add_stream_from_template(short.streams.video[0])
            for repeat in range(REPEATS):
                short.seek(0)
                for packet in (packet for packet in short.demux() if packet.size):
                    packet.pts = packet.dts = packet.pts + round(repeat * SECONDS / packet.time_base)
                    packet.stream = stream
                    long.mux(packet)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
