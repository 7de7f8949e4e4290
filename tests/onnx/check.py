"""Runs the models that `cargo test --features onnx` has exported in onnxruntime, and compares the results.

    python tests/onnx/check.py target/tmp/onnx
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument

ONLY_FATAL_MESSAGES = 4


def check(file: Path) -> None:
    expected = json.loads(file.with_suffix(".json").read_text(encoding="utf-8"))
    name, within = expected["name"], expected["within"]
    onnx.checker.check_model(file, full_check=True)
    model = onnxruntime.InferenceSession(file)
    outputs = [output.name for output in model.get_outputs()]
    assert ("probabilities" in outputs) == (expected["probabilities"] is not None), name

    x = np.array(expected["x"], dtype=np.float64)
    for rows in (slice(None), slice(-1, None), slice(0)):
        found = dict(zip(outputs, model.run(None, {"x": x[rows]}), strict=True))
        assert found.pop("label").tolist() == expected["label"][rows], name
        for output, values in found.items():
            reference = np.array(expected[output], dtype=np.float64)[rows]
            np.testing.assert_allclose(values, reference, rtol=within, atol=within, err_msg=f"{output} of {name}")

    for row in expected["refused"]:
        try:
            model.run(None, {"x": np.array(row, dtype=np.float64)})
        except (Fail, InvalidArgument):
            continue
        raise AssertionError(f"{name} takes {row}")


def encode(recipe: dict[str, Any], record: dict[str, Any]) -> float:
    """As docs/shipping.md has it."""
    value = record[recipe["column"]]
    if value is None:
        return recipe.get("gap", np.nan)
    if "codes" in recipe:
        return [*recipe["codes"], value].index(value)
    return value == recipe["category"] if "category" in recipe else value


def check_metadata(file: Path) -> None:
    expected = json.loads(file.with_suffix(".json").read_text(encoding="utf-8"))
    metadata = onnxruntime.InferenceSession(file).get_modelmeta().custom_metadata_map
    assert json.loads(metadata["classes"]) == ["no", "yes"]
    x = [encode(recipe, record) for record in expected["records"] for recipe in json.loads(metadata["inputs"])]
    np.testing.assert_array_equal(np.array(x, dtype=np.float64), np.array(expected["x"], dtype=np.float64))


def main() -> None:
    onnxruntime.set_default_logger_severity(ONLY_FATAL_MESSAGES)
    files = sorted(Path(sys.argv[1]).glob("*.onnx"))
    tables = sorted(Path(sys.argv[1]).with_suffix(".tables").glob("*.onnx"))
    assert files and tables, "there are no models; run `cargo test --features onnx` first"
    for file in files:
        check(file)
    for file in tables:
        check_metadata(file)
    print(f"{len(files)} models agree")


if __name__ == "__main__":
    main()
