"""Model folders to test with, and comparing what detectors find."""

import json
import shutil

import numpy as np

from motserve_engines.folders import find_folder
from motserve_engines.manifest import MANIFEST_FILE

FAST = "psmot-fast"


def copy_preset(folder, preset=FAST, **changes):
    """Copy a preset, all but its tensor file, and change fields of its manifest."""
    source = find_folder(preset)
    shutil.copytree(source, folder)
    manifest = json.loads((source / MANIFEST_FILE).read_text())
    manifest["tensors"] = str((source / manifest["tensors"]).resolve())
    (folder / MANIFEST_FILE).write_text(json.dumps(manifest | changes))
    return folder


def detect(detector, images):
    """Detect in one call, and release the results."""
    results = detector.detect([detector.prepare(image) for image in images])
    for result in results:
        result.release()
    return results


def assert_same_detections(actual, expected, pixels=0.0, rounding=0.0):
    """With no tolerance given, every value must be identical."""
    assert len(expected.boxes) > 0
    np.testing.assert_allclose(actual.boxes, expected.boxes, rtol=0, atol=pixels)
    np.testing.assert_allclose(actual.scores, expected.scores, rtol=0, atol=rounding)
    assert np.array_equal(actual.class_ids, expected.class_ids)
    if expected.embeddings is not None:
        np.testing.assert_allclose(actual.embeddings, expected.embeddings, rtol=0, atol=rounding)
        assert np.array_equal(actual.visibility, expected.visibility)
