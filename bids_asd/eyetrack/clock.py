"""Puts gaze samples on the clock of the task's events."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bids_asd.arrays import Array
from bids_asd.errors import DataError

_SECONDS = {
    **dict.fromkeys(("s", "sec", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millisecond", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "\N{GREEK SMALL LETTER MU}s", "microsecond", "microseconds"), 1e-6),
    **dict.fromkeys(("ns", "nanosecond", "nanoseconds"), 1e-9),
}
# A longer step between samples, in sampling periods, is a pause or a loss.
PAUSE = 1.75


def number(value: Any) -> float | None:
    """A sidecar's number, which converters also write as text or in a list."""
    while isinstance(value, list) and len(value) == 1:
        value = value[0]
    try:
        return float(value) if abs(float(value)) < 1e20 else None
    except (TypeError, ValueError, OverflowError):
        return None


def units_of(metadata: Mapping[str, Any], column: str) -> str:
    entry = metadata.get(column)
    return str(entry.get("Units") or "").strip().casefold() if isinstance(entry, dict) else ""


def _typical_step(stamps: Array) -> float:
    """The mean step outside pauses. Rounded timestamps, which repeat or alternate, make the median wrong."""
    steps = np.diff(stamps[:20_000])
    if not (steps > 0).any():
        return np.nan
    return float(steps[steps <= 2.01 * np.median(steps[steps > 0])].mean())


def _unit(step: float, frequency: float | None, declared: float | None, path: Path) -> float:
    if frequency and step > 0:
        for unit in (declared or 1.0, 1.0, 1e-3, 1e-6, 1e-9):
            if abs(np.log(step * unit * frequency)) < np.log(4 if unit == declared else 1.3):
                return unit
    elif declared:
        return declared
    raise DataError(
        f"{path}: timestamps that advance by {step:g} do not fit a SamplingFrequency of {frequency} in seconds, "
        "milliseconds or microseconds. Correct SamplingFrequency, or the timestamp's Units, in the sidecar."
    )


def sample_times(stamps: Array | None, n: int, metadata: Mapping[str, Any], path: Path) -> tuple[Array, float, float]:
    """Seconds since the first sample, the sampling period, and the seconds in a unit of the ordered `stamps`."""
    frequency = number(metadata.get("SamplingFrequency"))
    if frequency is not None and not 0.1 <= frequency <= 1e5:
        raise DataError(f"{path}: a SamplingFrequency of {frequency:g} Hz is not possible. Correct the sidecar.")
    if stamps is None or n == 1:
        if frequency is None:
            raise DataError(f"{path} has neither timestamps nor a SamplingFrequency. Add it to the sidecar.")
        return np.arange(n) / frequency, 1 / frequency, 1.0
    step = _typical_step(stamps)
    unit = _unit(step, frequency, _SECONDS.get(units_of(metadata, "timestamp")), path)
    if not step > 0:
        raise DataError(f"{path}: the timestamps do not advance. Convert the recording again.")
    period = 1 / frequency if frequency and abs(step * unit * frequency - 1) < 0.02 else step * unit
    times = (stamps - stamps[0]) * unit
    is_new = np.append(True, stamps[1:] > stamps[:-1])
    if not is_new.all():
        # At 2,000 Hz a millisecond clock gives each time twice.
        starts = np.flatnonzero(is_new)
        counts = np.diff(starts, append=n)
        spacing = np.minimum(period, np.diff(times[starts], append=np.inf) / counts)
        times += (np.arange(n) - np.repeat(starts, counts)) * np.repeat(spacing, counts)
    return times, period, unit


def durations(times: Array, period: float) -> Array:
    """How long each sample stands for: until the next, but one period before a pause."""
    steps = np.diff(times, append=np.inf)
    steps[steps > PAUSE * period] = period
    return steps


def start_time(
    metadata: Mapping[str, Any], first_stamp: float | None, unit: float, length: float, onsets: Array, path: Path
) -> float:
    """When the first sample was taken, on the clock of `onsets`."""
    stated = number(metadata.get("StartTime"))

    def covers(start: float) -> bool:
        return bool(((onsets >= start - 1) & (onsets <= start + length)).any())

    is_device_time = bool(stated and first_stamp and unit != 1 and abs(stated / first_stamp - 1) < 1e-3)
    if stated is not None and not is_device_time:
        return stated
    # In beh, the recording is the task's data file, and BIDS counts onsets from its first sample.
    candidates = [0.0] if path.parent.name == "beh" else []
    if is_device_time and first_stamp:
        candidates.append(first_stamp * unit)
    fitting = [start for start in candidates if covers(start)]
    if len(fitting) == 1 or (fitting and max(fitting) < 0.02):
        return fitting[0]
    cause = f"StartTime, {stated:g}, is the tracker's own timestamp" if stated else "there is no StartTime"
    raise DataError(
        f"{path}: {cause}, so the gaze cannot be aligned with the events. In the sidecar, set StartTime to the "
        "time of the first sample in seconds, on the clock of events.tsv."
    )
