"""One person's eyetrack report."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bids_asd.eyetrack.measures.runs import Run, tracked_share
from bids_asd.eyetrack.report import pictures
from bids_asd.eyetrack.stimulus.timeline import Timeline
from bids_asd.report.page import (
    CASE,
    CONTROL,
    Gallery,
    Heading,
    Page,
    Picture,
    Section,
    Table,
    describe_prediction,
    percent,
)
from bids_asd.runtime.arrays import Array

SECONDS_AROUND_FRAME = 0.3
MAX_PICTURES_PER_RUN = 12
MAX_BARS = 450


def _gaze_pictures(run: Run, timelines: Mapping[str, Timeline]) -> Gallery:
    maps = run.maps()
    stills = [(name, frame) for name in maps for frame in timelines[name].stills]
    shown = []
    for name, frame in stills[:: -(-len(stills) // MAX_PICTURES_PER_RUN)]:
        timeline, fixations = timelines[name], maps[name]
        near = np.abs(timeline.edges[fixations.frame] - timeline.edges[frame]) <= SECONDS_AROUND_FRAME
        image = pictures.with_gaze(timeline.stills[frame], fixations.row[near], fixations.col[near])
        caption = name + (f" at {timeline.edges[frame]:.1f} s" if timeline.n_frames > 1 else "")
        shown.append(Picture(pictures.encode(image), "image/jpeg", caption + ("" if near.any() else ": no gaze")))
    return Gallery(shown, 3)


def _vote_bars(votes: Mapping[str, Array], groups: Mapping[str, str]) -> Picture:
    parts = np.array_split(votes["case_score"] - votes["control_score"], min(MAX_BARS, len(votes["vote"])))
    lean = (
        np.array([np.nansum(part) / len(part) for part in parts])
        if len(parts[0]) > 1
        else np.nan_to_num(np.ravel(parts))
    )
    heights, width = 50 * lean / max(np.abs(lean).max(), 1e-9), 900 / len(parts)
    bars = [
        "".join(
            f"M{i * width:.1f} 55h{width:.1f}v{-heights[i]:.1f}h{-width:.1f}z"
            for i in np.flatnonzero(sign * heights > 0)
        )
        for sign in (1, -1)
    ]
    times = votes["stim_time"][np.linspace(0, len(votes["vote"]) - 1, 5).round().astype(int)]
    ticks = "".join(
        f'<text x="{225 * i}" y="124" text-anchor="{anchor}">{times[i]:.1f} s</text>'
        for i, anchor in enumerate(("start", "middle", "middle", "middle", "end"))
    )
    svg = (
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 900 130" width="990" height="143" '
        'font-family="sans-serif" '
        f'font-size="12"><path d="{bars[0]}" fill="{CASE}"/><path d="{bars[1]}" fill="{CONTROL}"/>'
        f'<path d="M0 55h900" stroke="#374151"/>{ticks}</svg>'
    )
    vote = votes["vote"]
    caption = (
        f"Frame groups in order, by how much better one model explains the gaze. Up, orange: {groups['case']} "
        f"({(vote == 1).sum()} votes). Down, blue: {groups['control']} ({(vote == 0).sum()}). No gaze: "
        f"{np.isnan(vote).sum()}."
    )
    return Picture(svg.encode(), "image/svg+xml", caption)


def write_page(
    path: Path,
    person: str,
    runs: Sequence[Run],
    timelines: Mapping[str, Timeline],
    min_valid: float,
    prediction: dict[str, Any] | None = None,
    votes: Mapping[str, Mapping[str, Array]] | None = None,
) -> None:
    def titled(run: Run, block: Any) -> list[Any]:
        return [Heading(run.stem), block] if len(runs) > 1 else [block]

    sections = []
    if prediction and votes:
        blocks = [block for run in runs for block in titled(run, _vote_bars(votes[run.stem], prediction["groups"]))]
        note = (
            "The prediction weighs how strongly each model is favoured, and how typical the gaze is; it is not a "
            "count of votes."
        )
        sections.append(Section("Votes", [*blocks, note]))
    advice = (
        f"Dots are gaze within {SECONDS_AROUND_FRAME} s of the frame. If they miss what draws the eye by a steady "
        "distance, check the placement and ScreenOrigin; if they come early or late, check StartTime and the onsets."
    )
    sections.append(
        Section("Gaze", [advice, *(block for run in runs for block in titled(run, _gaze_pictures(run, timelines)))])
    )
    rows = [
        (
            run.stem,
            f"{(shown := run.sidecar['PresentedSeconds']):.1f} s",
            percent(tracked_share([run])),
            percent(run.sidecar["OnStimulusSeconds"] / shown),
        )
        for run in runs
    ]
    note = f"In all, {tracked_share(runs):.0%} was tracked. A group analysis needs {min_valid:.0%}."
    sections.append(Section("Tracked time", [Table(["Run", "Shown", "Tracked", "On the stimulus"], rows), note]))
    headline, lead = describe_prediction(prediction) if prediction else ("", [])
    Page(person, "bids-asd-eyetrack participant report", headline, lead, sections).write(path)
