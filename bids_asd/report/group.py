"""The parts of a group report that both apps share. People pass it around, so it describes groups and no person."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bids_asd.dataset.roster import Roster
from bids_asd.evaluation.cohort import Cohort
from bids_asd.evaluation.metrics import precision_at
from bids_asd.report import charts
from bids_asd.report.page import Page, Picture, Section, Table, interval, joined, percent
from bids_asd.runtime.errors import AppError
from bids_asd.runtime.settings import Settings
from bids_asd.storage.analysis import Outputs
from bids_asd.storage.derivatives import provenance
from bids_asd.storage.files import plain, read_json, write

# Fewer people than this are counted, but not described.
MIN_DESCRIBED = 5
_BASELINES = {
    "scan_quality": "scan quality",
    "missing_data": "share of gaze lost",
    "time_on_faces": "time on faces",
    "time_on_geometric": "time on the geometric half",
}
# provenance.json has these.
_PRIVATE = ("participant_label", "dask_scheduler", "bids_dir", "output_dir", "work_dir")
_PREVALENCES = {0.01: "1 in 100", 0.03: "3 in 100", 0.2: "1 in 5", 0.5: "1 in 2"}
_MEDIA_TYPES = {"svg": "image/svg+xml", "png": "image/png", "jpg": "image/jpeg"}


@dataclass(frozen=True)
class GroupReport:
    settings: Settings
    outputs: Outputs
    roster: Roster
    predictions: pd.DataFrame
    summary: dict[str, Any]
    validation: dict[str, Any]
    card: Mapping[str, str]

    def save_figure(self, name: str, content: bytes | str) -> None:
        write(self.outputs.group / "figures" / re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)[-120:], content)

    def figure(self, name: str, content: bytes, caption: str) -> Picture:
        """A picture for the page, which is also saved as a file."""
        self.save_figure(name, content)
        return Picture(content, _MEDIA_TYPES[name.rsplit(".", 1)[1]], caption)

    def write(
        self, own_sections: Sequence[Section], methods: str, references: Sequence[str], definitions: str = ""
    ) -> None:
        measured = not np.isnan(self.summary["auc"])
        sections = [
            self._people(),
            *([self._accuracy(), self._subgroups(), self._prevalence()] if measured else []),
            *([self._permutations()] if "permutation_p" in self.summary else []),
            *([self._predictions()] if self.settings.model else []),
            *own_sections,
            self._validation(),
            Section("Methods", [f"{methods} {self._evaluation_methods()}", *references]),
            Section("Model card", [Table([], list(self.card.items()))]),
            self._provenance(),
        ]
        groups = self.summary["groups"]
        title = f"{self.settings.app} group report: {groups['case']} and {groups['control']}"
        page = Page(title, self._dataset_name(), *self._verdict(), sections, definitions)
        page.write(self.outputs.group_report)

    def _dataset_name(self) -> str:
        try:
            return str(read_json(self.settings.bids_dir / "dataset_description.json")["Name"])
        except (AppError, KeyError):
            return self.settings.bids_dir.name

    def _verdict(self) -> tuple[str, list[str]]:
        summary = self.summary
        if np.isnan(summary["auc"]):
            return (
                f"Predictions for {summary['n_predicted']} {'person' if summary['n_predicted'] == 1 else 'people'}",
                ["Their accuracy is unknown: that needs new people with known diagnoses in both groups, at one site."],
            )
        low, high = summary["auc_ci"]
        verdict = "Better than chance" if summary["beats_chance"] else "Not shown to be better than chance"
        where = " from the same site" if len(summary["sites"]) > 1 else ""
        left_out = f", with {summary['n_excluded']} more left out" if summary["n_excluded"] else ""
        lead = [
            f"Given one person of each group{where}, neither seen in training, the model ranks them correctly "
            f"{summary['auc']:.0%} of the time. This rests on "
            f"{summary['n_case']} and {summary['n_control']} people{left_out}."
        ]
        if copies := summary["n_duplicates"]:
            lead.append(f"Of those, {copies} have the same data as another, and do not narrow the interval.")
        if "permutation_p" in summary:
            lead.append(
                f"A test with {len(summary['permutation_aucs'])} permutations gives p = {summary['permutation_p']:.3g}."
            )
        comparisons: dict[str, list[str]] = {}
        for name, area in summary["baselines"].items():
            least, most = summary["gain_over_baseline_ci"][name]
            # A baseline can fall below chance by luck, and beating that means nothing.
            is_better = least > 0 and summary["beats_chance"]
            outcome = "It beats" if is_better else "It is worse than" if most < 0 else "It is not shown to beat"
            comparisons.setdefault(outcome, []).append(f"{self._baseline(name)} (AUC {area:.2f})")
        lead += [
            f"{outcome} a rule that uses only {', or only '.join(names)}." for outcome, names in comparisons.items()
        ]
        return f"{verdict}: AUC {summary['auc']:.2f}, 95% interval {low:.2f} to {high:.2f}", lead

    def _baseline(self, name: str) -> str:
        known = [column for column in ("age", "sex", "site") if column in self.roster.people]
        return joined(known or ["group size"]) if name == "demographics" else _BASELINES[name]

    def _people(self) -> Section:
        roster, groups = self.roster, self.summary["groups"]
        people = roster.people.reindex(columns=["site", "is_case", "age", "sex"])
        names = (
            people["is_case"].map({1: groups["case"], 0: groups["control"]}).astype("str").fillna("diagnosis unknown")
        )

        def row(site: str, group: Any, members: pd.DataFrame) -> list[Any]:
            if len(members) < MIN_DESCRIBED:
                return [site, group, len(members), None, None]
            age = members["age"].dropna()
            ages = f"{age.median():.1f} ({age.min():.1f} to {age.max():.1f})" if len(age) else None
            sexes = ", ".join(f"{count} {sex}" for sex, count in members["sex"].value_counts().sort_index().items())
            return [site, group, len(members), ages, sexes]

        header = ["Site", "Group", "People", "Median age (range)", "Sex"]
        small_sites = [site for site, part in self.summary["sites"].items() if part["n"] < MIN_DESCRIBED]
        site_sizes = people["site"].map(people["site"].value_counts())
        sites = people["site"].where(site_sizes >= MIN_DESCRIBED)
        everybody = [row("All", group, members) for group, members in people.groupby(names)]
        by_site = [row(site, group, members) for (site, group), members in people.groupby([sites, names])]
        blocks: list[Any] = [f"{len(people)} of {len(roster.considered)} people were included."]
        if len(people) >= MIN_DESCRIBED:
            blocks.append(Table(header, everybody + (by_site if len(by_site) <= 8 else [])).without_empty_columns())
        if len(by_site) > 8:
            blocks.append(Table(header, by_site, "The cohort by site").without_empty_columns())
        if small_sites:
            blocks.append(
                f"These sites have under {MIN_DESCRIBED} people, and are not described: {', '.join(small_sites)}."
            )
        if lonely := self.summary["single_class_sites"]:
            blocks.append(f"These sites have only one group, and count in no figure: {', '.join(lonely)}.")
        if roster.exclusions:
            blocks += [self._exclusions(), "exclusions.tsv says who was left out, and why."]
        return Section("Participants", blocks)

    def _exclusions(self) -> Table:
        groups, considered = self.summary["groups"], self.roster.considered
        names = considered.reindex(columns=["is_case"])["is_case"].map({1: groups["case"], 0: groups["control"]})
        kinds: dict[str, Counter[str]] = {}
        for person, kind in self.roster.kinds.items():
            name = names[person]
            kinds.setdefault(kind, Counter())[name if isinstance(name, str) else "other or unknown"] += 1
        rows = [
            (kind, counts.total(), ", ".join(f"{count} {name}" for name, count in sorted(counts.items())))
            for kind, counts in kinds.items()
        ]
        return Table(["Left out because", "People", "Groups"], sorted(rows, key=lambda row: -row[1]))

    def _accuracy(self) -> Section:
        summary, groups, counts = self.summary, self.summary["groups"], self.summary["confusion"]
        known = self.predictions[self.predictions["is_case"].notna()]
        weights = Cohort.of(known).weights()
        known, weights = known[weights > 0], weights[weights > 0]
        chart = charts.discrimination(known["is_case"].to_numpy() == 1, known["score"].to_numpy(float), weights, groups)
        caption = (
            "All sites together, with the groups weighing equally within each in the ROC and the calibration. "
            "A well calibrated score follows the diagonal."
        )
        rates = ("balanced_accuracy", "sensitivity", "specificity")
        blocks: list[Any] = [
            Table(
                ["AUC within sites", "AUC across sites", "Balanced accuracy", "Sensitivity", "Specificity"],
                [
                    [
                        interval(summary["auc"], summary["auc_ci"]),
                        summary["auc_pooled"],
                        *(percent(summary[r]) for r in rates),
                    ]
                ],
            ),
            self.figure("discrimination.svg", chart, caption),
            Table(
                ["People", f"Predicted {groups['case']}", f"Predicted {groups['control']}"],
                [
                    [groups["case"], counts["true_positive"], counts["false_negative"]],
                    [groups["control"], counts["false_positive"], counts["true_negative"]],
                ],
            ),
        ]
        rows = [("This model", summary["auc"], summary["auc_ci"])]
        for key, label in (("leave_one_site_out", "On a site never seen"), ("held_out_scenes", "On scenes never seen")):
            if key in summary:
                rows.append((label, summary[key]["auc"], summary[key]["auc_ci"]))
        rows += [
            (f"Only {self._baseline(name)}", area, summary["baseline_ci"][name])
            for name, area in summary["baselines"].items()
        ]
        if len(rows) > 1:
            caption = "; ".join(f"{label}: {interval(area, bounds)}" for label, area, bounds in rows) + "."
            blocks.append(self.figure("baselines.svg", charts.intervals(rows), caption))
        return Section("Accuracy", blocks)

    def _subgroups(self) -> Section:
        parts = [*self.summary["sites"].items(), *self.summary["subgroups"].items()]
        parts = [("Everybody", self.summary), *((name, part) for name, part in parts if part["n"] >= MIN_DESCRIBED)]
        if len(parts) == 1:
            return Section("By site, sex and age", ["There is no site, sex or age with enough people to describe."])
        drawn = [(name, part["auc"], part["auc_ci"]) for name, part in parts if not np.isnan(part["auc"])]
        rows = [
            [
                name,
                p["n_case"],
                p["n_control"],
                interval(p["auc"], p["auc_ci"]),
                percent(p["sensitivity"]),
                percent(p["specificity"]),
            ]
            for name, p in parts
        ]
        caption = "The same scores, within each part of the cohort. Small parts differ by chance: read the intervals."
        header = ["", "Cases", "Controls", "AUC (95% interval)", "Sensitivity", "Specificity"]
        chart = self.figure("subgroups.svg", charts.intervals(drawn), caption)
        return Section("By site, sex and age", [chart, Table(header, rows, "The figures" if len(rows) > 10 else "")])

    def _prevalence(self) -> Section:
        sensitivity, specificity = self.summary["sensitivity"], self.summary["specificity"]
        case = self.summary["groups"]["case"]
        if np.isnan(sensitivity):
            return Section("Precision in practice", ["The scores are not calibrated, so nobody is flagged."])
        rows = [
            [
                label,
                f"{precision_at(share, sensitivity, specificity):.1%}",
                f"{1 - precision_at(1 - share, specificity, sensitivity):.1%}",
            ]
            for share, label in _PREVALENCES.items()
        ]
        text = "What a prediction would mean where the group is rarer than here, if sensitivity and specificity held."
        header = [f"Prevalence of {case}", "Among those flagged", "Among those not flagged"]
        return Section("Precision in practice", [text, Table(header, rows)])

    def _permutations(self) -> Section:
        summary = self.summary
        caption = f"The whole analysis, rerun with diagnoses permuted within sites: p = {summary['permutation_p']:.3g}."
        chart = charts.permutations(summary["permutation_aucs"], summary["auc"])
        return Section("Permutation test", [self.figure("permutations.svg", chart, caption)])

    def _predictions(self) -> Section:
        table = self.predictions.reindex(columns=["rule", "outside_training_range"])
        n_outside = sum(map(bool, table["outside_training_range"].dropna()))
        outside = f"Outside the training range, and so less reliable: {n_outside} of {len(table)}." if n_outside else ""
        rules = Table(["Rule used", "People"], list(table["rule"].value_counts().items()))
        return Section("Predictions", [rules, outside, "predictions.tsv has each person's."])

    def _validation(self) -> Section:
        rows = [
            [one["severity"], one["code"], one["count"], re.sub(r"sub-[^_/]+", "sub-*", one["example"]), one["message"]]
            for one in self.validation["findings"]
        ]
        header = ["Severity", "Code", "Count", "For example", "Meaning"]
        errors, others = ([row for row in rows if (row[0] == "error") == wanted] for wanted in (True, False))
        tables = [Table(header, own, summary) for own, summary in ((errors, ""), (others, "Its warnings")) if own]
        return Section("BIDS validation", [self.validation["status"], *tables])

    def _evaluation_methods(self) -> str:
        summary, settings = self.summary, self.settings
        text = "The AUC counts only case-control pairs from the same site. " if len(summary["sites"]) > 1 else ""
        if settings.model:
            return text + "Nothing was trained here. The 95% interval is a score interval on DeLong's variance."
        repeats = f", repeated {summary['repeats']} times" if summary["repeats"] > 1 else ""
        strata = "diagnosis and site" if summary["sites"] else "diagnosis"
        families = ", with each family in one fold" if "family" in self.roster.people else ""
        text = (
            f"Accuracy was estimated by nested {summary['folds']}-fold cross-validation{repeats}, stratified by "
            f"{strata}{families} (seed {settings.seed}); every learned step saw only the training fold. {text}"
            "The 95% interval is a score interval on DeLong's variance, doubled to allow for refitting."
        )
        if "permutation_p" in summary:
            text += f" The p-value comes from {settings.permutations} reruns with diagnoses permuted within sites."
        return text

    def _provenance(self) -> Section:
        record = plain(provenance(self.settings))
        versions = ", ".join(f"{name} {version}" for name, version in record["Versions"].items())
        rows = [
            ("Date", record["Date"]),
            ("Seed", record["Seed"]),
            ("Source digest", record["SourceDigest"]),
            ("Versions", versions),
        ]
        settings = [(name, _setting(value)) for name, value in asdict(self.settings).items() if name not in _PRIVATE]
        return Section("Provenance", [Table([], rows), Table(["Setting", "Value"], settings, "Settings")])


def _setting(value: Any) -> Any:
    """A setting as the report shows it. A path would tell of the machine and its users, so only its name is kept."""
    if isinstance(value, tuple):
        return " ".join(map(_setting, value))
    return value.name if isinstance(value, Path) else value
