"""Runs the models that `cargo test --features onnx` has exported in onnxruntime, and compares the results.

    python tests/onnx/check.py target/tmp/onnx
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument

WITHIN = 1e-9
ONLY_FATAL_MESSAGES = 4


def check(file: Path) -> None:
    expected = json.loads(file.with_suffix(".json").read_text(encoding="utf-8"))
    name = expected["name"]
    onnx.checker.check_model(file, full_check=True)
    session = onnxruntime.InferenceSession(file)
    outputs = [output.name for output in session.get_outputs()]
    assert ("probabilities" in outputs) == (expected["probabilities"] is not None), name

    x = np.array(expected["x"], dtype=np.float64)
    for rows in (slice(None), slice(-1, None), slice(0)):
        found = dict(zip(outputs, session.run(None, {"x": x[rows]}), strict=True))
        assert found.pop("label").tolist() == expected["label"][rows], name
        for output, values in found.items():
            reference = np.array(expected[output], dtype=np.float64)[rows]
            np.testing.assert_allclose(values, reference, rtol=WITHIN, atol=WITHIN, err_msg=f"{output} of {name}")

    for row in expected["refused"]:
        try:
            session.run(None, {"x": np.array(row, dtype=np.float64)})
        except (Fail, InvalidArgument):
            continue
        raise AssertionError(f"{name} takes {row}")


def main() -> None:
    onnxruntime.set_default_logger_severity(ONLY_FATAL_MESSAGES)
    files = sorted(Path(sys.argv[1]).glob("*.onnx"))
    assert files, "there are no models; run `cargo test --features onnx` first"
    for file in files:
        check(file)
    print(f"{len(files)} models agree")


if __name__ == "__main__":
    main()
