"""A record in the words of a paper's methods section. It says only what the record holds."""

import re
from dataclasses import fields
from pathlib import Path
from typing import Any

from scitool.calibration.alignment import Alignment
from scitool.calibration.self_calibration import Findings
from scitool.core.wording import joined
from scitool.io import records
from scitool.io.records import Record
from scitool.workflows.cite import references as works
from scitool.workflows.cite.references import Reference

Measured = records.ReconstructionRecord | records.TraceRecord

_LIBRARIES = {
    "python": "Python",
    "numpy": "NumPy",
    "scipy": "SciPy",
    "numba": "Numba",
    "torch": "PyTorch",
    "opencv": "OpenCV",
}
_SHIPPED = re.compile(r"(^|/)scitool/weights/[^/]+$")
_HASH_DIGITS = 12


class Paragraph:
    """A paragraph describes the record of the file at `path`, and keeps the works that it cites."""

    def __init__(self, record: Record, path: Path) -> None:
        self._path = path
        self.references: list[Reference] = []
        self.text = " ".join(filter(None, self._sentences(record)))

    def as_text(self) -> str:
        """Return the paragraph, followed by its references."""
        listed = "\n".join(sorted(each.as_text() for each in self.references))
        return f"{self.text}\n\n{listed}" if listed else self.text

    def as_bibtex(self) -> str:
        """Return the references as BibTeX."""
        return "\n\n".join(each.as_bibtex() for each in self.references) or "% This result rests on no published work."

    def _cite(self, work: Reference) -> str:
        if work not in self.references:
            self.references.append(work)
        return f"({work.citation})"

    def _sentences(self, record: Record) -> list[str]:
        if isinstance(record, records.ExportRecord):
            sources = [self._sentences(records.parse_record(each, self._path)) for each in record.sources]
            return list(dict.fromkeys(each for source in sources for each in source)) or [
                f"The frames were exported with {_software(record)}, from values with no record of their own."
            ]
        if isinstance(record, records.ReconstructionRecord):
            body = [self._capture(record), *_corrections(record), *self._reconstruction(record)]
        elif isinstance(record, records.TraceRecord):
            body = [self._capture(record), *_corrections(record), *self._traces(record)]
        elif isinstance(record, records.SimulationRecord):
            body = [self._simulation(record)]
        elif isinstance(record, records.DepthRecord):
            body = self._depth(record)
        elif isinstance(record, records.CalibrationRecord):
            body = [f"The rig's {record.role} was measured, with a mask contrast of {record.contrast:.2f}."]
        else:
            body = []
        return [*body, f"The work was done with {_software(record)}."]

    def _capture(self, record: Measured) -> str:
        count, coding = record.snapshots[1] - record.snapshots[0], record.profile.get("coding", {})
        exposure_ms, period_ms = coding.get("exposure_ms"), coding.get("period_ms")
        text = (
            f"The data were {_counted(count, 'coded snapshot')} {self._cite(works.CACTI)} of "
            f"{_counted(record.frames_per_snapshot, 'frame')}{' each' if count > 1 else ''}"
        )
        if exposure_ms:
            rate = 1000 * record.frames_per_snapshot / exposure_ms
            text += f", exposed for {exposure_ms:g} ms ({rate:,.7g} frames a second)"
        if period_ms and count > 1:
            text += f", one every {period_ms:g} ms"
            if exposure_ms:
                dead_ms = round(period_ms - exposure_ms, 6)
                text += f" with {f'{dead_ms:g} ms of' if dead_ms > 0 else 'no'} dead time between them"
        return text + (f", from a sensor with the Bayer order {record.bayer}." if record.bayer else ".")

    def _reconstruction(self, record: records.ReconstructionRecord) -> list[str]:
        settings = record.settings
        sentences = [f"Frames were reconstructed by {self._method(record)}."]
        if weights := settings.get("weights"):
            data = (
                f", whose training footage is mostly from DAVIS {self._cite(works.DAVIS)}"
                if _is_shipped(weights)
                else ""
            )
            sentences.append(f"The method used {_weights(weights)}{data}.")
            sentences.append(f"It ran in {settings['precision']} arithmetic." if "precision" in settings else "")
        if settings.get("effort") == "best":
            sentences.append("It was run four times, mirrored in space and time, and the results were averaged.")
        if settings.get("separate") is False and record.capture_snapshots > 1:
            network = "The unrolled network" if record.method == "stformer" else "The network"
            sentences.append(f"{network} solved adjacent snapshots together wherever the scene ran on between them.")
        if record.bayer and record.method in ("gap-tv", "sparse") and "function" not in settings:
            sentences.append(
                f"The colour planes were solved one by one, and demosaiced {self._cite(works.DEMOSAICING)}."
            )
        if count := len(record.solved_by_gap_tv):
            sentences.append(
                f"It diverged on {_counted(count, 'snapshot')}, which GAP-TV {self._cite(works.GAP_TV)} solved."
            )
        if count := len(record.implausible_snapshots):
            sentences.append(f"The frames of {_counted(count, 'snapshot')} seemed to diverge, and were kept.")
        if record.saturated_pixels:
            sentences.append(f"The fit left out {_counted(record.saturated_pixels, 'saturated pixel')}.")
        sentences.append(
            f"The measurement's noise was taken as {record.noise:.3g} in its own units, and the frames reproduced it "
            f"with a relative residual of {100 * record.relative_residual:.2g}%."
        )
        if isinstance(record, records.UncertaintyRecord):
            scale = (
                "" if settings.get("uncertainty") == "calibrated" else "; its scale is not calibrated for these weights"
            )
            sentences.append(
                f"Each pixel's standard deviation was estimated from the spread of repeated solves{scale}."
            )
        if isinstance(record, records.PositionsRecord):
            sentences.append("Spots were located in each frame by a three-point Gaussian fit to its local maxima.")
        return sentences

    def _method(self, record: records.ReconstructionRecord) -> str:
        settings = record.settings
        if code := settings.get("code"):
            return f"the function {settings['function']} in {_file_name(code)} ({_hash(code)})"
        if record.method == "gap-tv" and "iterations" in settings:
            return (
                f"scitool's variant of generalized alternating projection with total variation, GAP-TV "
                f"{self._cite(works.GAP_TV)}, with {settings['iterations']} iterations and a TV weight of "
                f"{settings['tv_weight']:g}"
            )
        if record.method == "unrolled":
            return self._unrolled()
        if record.method == "stformer":
            text = f"the STFormer network {self._cite(works.STFORMER)}"
            if _is_shipped(settings["weights"]) and "separate" in settings:  # Earlier weights began from GAP-TV.
                return (
                    f"{self._unrolled()}. The mean of four solves, transposed and reversed in time, was then "
                    f"corrected by a variant of {text}"
                )
            if _is_shipped(settings["weights"]):
                text += f", changed so that it corrects the frames of GAP-TV {self._cite(works.GAP_TV)}"
            return text
        if record.method == "sparse":
            return f"scitool's sparse method, which fits non-negative point sources by FISTA {self._cite(works.FISTA)}"
        return f"the function {record.method}"

    def _unrolled(self) -> str:
        return (
            f"scitool's unrolled network, which refines the frames of GAP-TV {self._cite(works.GAP_TV)} along the "
            f"optical flow {self._cite(works.LUCAS_KANADE)} and projects them onto the measurement"
        )

    def _traces(self, record: records.TraceRecord) -> list[str]:
        regions = _counted(len(record.regions), "region")
        if record.quantity == "displacement":
            pixel_um = record.profile.get("sensor", {}).get("pixel_size_um")
            sentences = [
                f"The displacement of {regions} in every frame was fitted directly to the coded measurement, as "
                "that of a rigid picture of varying brightness, by Gauss-Newton steps "
                f"{self._cite(works.LUCAS_KANADE)}.",
                f"One pixel was {pixel_um:g} µm." if pixel_um else "",
            ]
        else:
            sentences = [
                f"The mean brightness of {regions} in every frame was fitted directly to the coded measurement by "
                "least squares, with no picture prior.",
                "It is given as dF/F, where F is each trace's median." if record.quantity == "dF/F" else "",
            ]
        sentences.append(f"Standard errors came from the residuals {self._cite(works.SANDWICH)}.")
        if record.peaks is not None:
            sentences.append(
                f"Amplitude spectra were found by least squares {self._cite(works.LOMB)}{_frame_times(record)}, "
                "and peaks were accepted at a nominal false-alarm probability of 0.001."
            )
        return sentences

    def _simulation(self, record: records.SimulationRecord) -> str:
        scene = _file_name(dict(record.inputs["source"])) if "source" in record.inputs else "a generated scene"
        mask = f"a seeded mask of the kind '{record.profile.get('coding', {}).get('mask_kind', 'binary')}'"
        parts = [
            f"the mask in {_file_name(dict(record.inputs['mask']))}" if "mask" in record.inputs else mask,
            f"a density of {record.density:g}" if record.density else "",
            f"features of {_counted(record.feature, 'pixel')}" if record.feature else "",
            f"shot noise of {record.photons:g} photons a frame at white" if record.photons else "",
            f"Gaussian noise of {record.noise:g}" if record.noise else "",
            "the profile's sensor noise" if record.profile.get("sensor", {}).get("gain") else "",
            f"seed {record.seed}",
        ]
        return (
            f"Coded snapshots {self._cite(works.CACTI)} of {_counted(record.frames_per_snapshot, 'frame')} were "
            f"simulated from {scene}, with {joined(parts)}."
        )

    def _depth(self, record: records.DepthRecord) -> list[str]:
        weights, fit = dict(record.weights), record.distance_fit
        if record.published_model:
            network = f"the published model {record.published_model} ({_hash(weights)})"
        else:
            encoder = ""
            if _is_shipped(weights):
                name, work = ("Swin", works.SWIN) if "swin" in _file_name(weights) else ("DINOv2", works.DINOV2)
                encoder = f" on a {name} encoder {self._cite(work)}"
            network = f"a SideRT decoder {self._cite(works.SIDERT)}{encoder}, with {_weights(weights)}"
        guess = "assumed to be " if record.focal_length_is_a_guess else ""
        fitted = "scale was" if fit and fit.offset is None else "scale and offset were"
        return [
            f"Depth was estimated by {network}.",
            "" if record.published_model else f"The focal length was {guess}{record.focal_length_px:.4g} pixels.",
            f"Its {fitted} fitted to {_counted(len(record.distances), 'known distance')}." if fit else "",
            "The depth is relative, with an unknown scale." if record.unit == "relative" else "",
            "The scale was held steady from frame to frame." if record.steadied else "",
        ]


def _frame_times(record: records.TraceRecord) -> str:
    """Return the clause that says how a spectrum's frames were placed in time."""
    if record.snapshots[1] - record.snapshots[0] < 2:
        return ""
    coding = record.profile.get("coding", {})
    source = record.times_from or ("period" if coding.get("exposure_ms") and coding.get("period_ms") else "assumed")
    return {
        "stamps": " at the times that the snapshots were stamped with",
        "period": " at the times that the exposure and the period give",
        "assumed": ", with the exposures assumed to follow each other with no dead time",
    }[source]


def _corrections(record: Measured) -> list[str]:
    """Return what was done to the capture before it was solved."""
    black_level = record.profile.get("sensor", {}).get("black_level")
    dark = "a dark frame" if "dark" in record.inputs else f"a black level of {black_level:g}" if black_level else ""
    given = joined([dark, "a flat field" if "flat" in record.inputs else ""])
    found = _found(record)
    sentences = [f"The images were corrected for {given}." if given else ""]
    if found:
        sentences.append(f"Self-calibration from the capture itself made these corrections: {'; '.join(found)}.")
    elif record.mask_fit == "fits" and (record.rig or record.alignment):
        sentences.append("Self-calibration from the capture itself found nothing to correct.")
    else:
        sentences.append("The mask was used as given.")
    if record.mask_fit == "unknown":
        sentences.append("The capture could not show whether the mask fitted it.")
    elif record.mask_fit not in (None, "fits"):
        sentences.append(f"The mask failed the check of its fit to the measurement ({record.mask_fit}).")
    if record.flicker == "taken out":
        sentences.append("Changes in the brightness of whole frames were taken out.")
    return sentences


def _found(record: Measured) -> list[str]:
    """Return what self-calibration corrected, in words."""
    if isinstance(record, records.TraceRecord):
        return record.corrections
    found: list[str] = []
    parts: list[records.StretchRecord | records.ReconstructionRecord] = [*record.stretches] or [record]
    for each in parts:
        words = Findings(
            alignment=Alignment(**_known(Alignment, each.alignment)), **_known(Findings, each.rig)
        ).describe()
        where = f" in snapshots {each.snapshots[0]} to {each.snapshots[1] - 1}" if len(record.stretches) > 1 else ""
        found += [joined(words) + where] if words else []
    return found


def _known(model: Any, stored: dict[str, Any] | None) -> dict[str, Any]:
    """Return those of the stored values that this release has a field for."""
    return {each.name: stored[each.name] for each in fields(model) if stored and each.name in stored}


def _software(record: Record) -> str:
    libraries = ", ".join(f"{_LIBRARIES.get(name, name)} {version}" for name, version in record.versions.items())
    return f"scitool {record.scitool_version}" + (f" ({libraries})" if libraries else "")


def _is_shipped(weights: dict[str, str]) -> bool:
    return bool(_SHIPPED.search(weights["path"].replace("\\", "/")))


def _weights(weights: dict[str, str]) -> str:
    whose = "scitool's own" if _is_shipped(weights) else "the"
    return f"{whose} weights {_file_name(weights)} ({_hash(weights)})"


def _file_name(fingerprint: dict[str, str]) -> str:
    return fingerprint["path"].replace("\\", "/").rpartition("/")[2]


def _hash(fingerprint: dict[str, str]) -> str:
    return f"SHA-256 {fingerprint['sha256'][:_HASH_DIGITS]}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
