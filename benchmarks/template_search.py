"""Coarse-to-fine template matching with OpenCV: the peer that `find` is timed against.

Each example is turned in steps of 10 degrees and correlated with a small copy of the scene. Each
peak is then refined in angle and position at twice the resolution, again and again. The turned
examples are prepared once, outside the timing. It searches no scales.
"""

import cv2
import numpy as np

COARSE_AREA, STEP = 16 * 16, 10


def turned(example, degrees):
    """On a canvas that just holds it, filled with its border's shade so that it needs no mask."""
    height, width = example.shape
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), degrees, 1)
    size = np.ceil(np.abs(matrix[:, :2]) @ (width, height)).astype(int)
    matrix[:, 2] += (size - (width, height)) / 2
    return cv2.warpAffine(example, matrix, size, borderValue=float(np.median(example[[0, -1]])))


def pyramid(image, count):
    levels = [image]
    for _ in range(count):
        levels.append(cv2.pyrDown(levels[-1]))
    return levels


class Matcher:
    def __init__(self, examples, threshold=0.75):
        """`examples` are pairs of a label and a grey image."""
        self.threshold, self.examples = threshold, []
        for label, image in examples:
            levels = pyramid(image, max(int(np.log2(image.size / COARSE_AREA) / 2), 1))
            turns = [turned(levels[-1], degrees) for degrees in range(0, 360, STEP)]
            self.examples.append((label, levels, turns))

    def find(self, path):
        scene = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        scenes = pyramid(scene, max(len(levels) for _, levels, _ in self.examples) - 1)
        found = []
        for label, levels, turns in self.examples:
            for centre, degrees in self._peaks(
                scenes[len(levels) - 1], turns, min(levels[-1].shape)
            ):
                score, centre, degrees = self._refined(scenes, levels, centre, degrees)
                found += [(score, label, centre, degrees, levels[0].shape)] * (
                    score >= self.threshold
                )
        kept = []
        for match in sorted(found, key=lambda match: -match[0]):
            offsets = [
                (complex(*(match[2] - k[2])) * np.exp(1j * np.radians(k[3])), k[4]) for k in kept
            ]
            if not any(abs(o.real) < w / 4 and abs(o.imag) < h / 2 for o, (h, w) in offsets):
                kept.append(match)
        return kept

    def _peaks(self, scene, turns, apart):
        best, angles = np.zeros(scene.shape, np.float32), np.zeros(scene.shape, np.int16)
        for at, template in enumerate(turns):
            scores = cv2.matchTemplate(scene, template, cv2.TM_CCOEFF_NORMED)
            top, left = np.array(template.shape) // 2
            view = np.s_[top : top + scores.shape[0], left : left + scores.shape[1]]
            angles[view][scores > best[view]] = at * STEP
            np.maximum(best[view], scores, out=best[view])
        tops = (best >= self.threshold - 0.1) & (best == cv2.dilate(best, np.ones((apart, apart))))
        return [
            (np.array([x, y], float), float(angles[y, x]))
            for y, x in zip(*np.nonzero(tops), strict=True)
        ]

    def _refined(self, scenes, levels, centre, degrees):
        step = STEP
        for scene, example in reversed([*zip(scenes, levels[:-1], strict=False)]):
            centre, step, tried = 2 * centre, step / 2, []
            size = np.array(example.shape[::-1]) + 6
            for angle in degrees - step, degrees, degrees + step:
                matrix = cv2.getRotationMatrix2D(centre, -angle, 1)
                matrix[:, 2] += (size - 1) / 2 - centre
                scores = cv2.matchTemplate(
                    cv2.warpAffine(scene, matrix, size), example, cv2.TM_CCOEFF_NORMED
                )
                _, score, _, place = cv2.minMaxLoc(scores)
                tried.append((score, centre + matrix[:, :2].T @ (np.array(place) - 3), angle))
            score, centre, degrees = max(tried, key=lambda each: each[0])
            if score < self.threshold - 0.1:
                break
        return score, centre, degrees
