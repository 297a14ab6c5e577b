"""Fixations, saccades and precision in pymovements, by I-VT, which is its quickest detector.

Argument: a .npy file of (3, samples), with the milliseconds and the x and y in pixels.
"""

import json
import sys
import time

import numpy as np
import pymovements as pm

milliseconds, *position = np.load(sys.argv[1])
screen = pm.Experiment(1920, 1080, 52.8, 29.7, distance_cm=65, origin="upper left", sampling_rate=1000)


def measure():
    gaze = pm.gaze.from_numpy(time=milliseconds.astype(int), pixel=np.array(position), experiment=screen)
    gaze.pix2deg()
    gaze.pos2vel("savitzky_golay", window_length=21, degree=2)
    gaze.detect("ivt", velocity_threshold=30, minimum_duration=40)
    gaze.compute_event_properties(("location", {"method": "median"}))
    fixations = gaze.events.frame
    amplitude = np.hypot(*np.diff(np.array(fixations["location"].to_list()), axis=0).T)
    precision = gaze.measure_samples("rms_s2s")
    return fixations, amplitude, precision


times = []
for _ in range(3):
    started = time.perf_counter()
    fixations, amplitude, _ = measure()
    times.append(time.perf_counter() - started)
print(json.dumps({"seconds": min(times), "count": len(fixations), "amplitude": amplitude.mean()}))
