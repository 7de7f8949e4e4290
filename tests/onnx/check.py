"""Runs the models that `cargo test --features onnx` has exported, and compares the results.

    python tests/onnx/check.py target/tmp/onnx onnxruntime tract
"""

import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

MANUAL = Path(__file__).parents[2] / "docs" / "shipping.md"
ONLY_FATAL_MESSAGES = 4
# The label of a refused row, by the kind of the labels' type.
REFUSED_LABELS = {"i": -(2**63), "f": np.nan, "O": "", "b": False}

Runner = Callable[[np.ndarray], list[np.ndarray]]


def in_onnxruntime(file: Path) -> Runner:
    model = onnxruntime.InferenceSession(str(file))
    return lambda x: model.run(None, {"x": x})


def in_tract(file: Path) -> Runner:
    import tract

    model = tract.onnx().load(str(file)).into_model().into_runnable()
    return lambda x: [output.to_numpy() for output in model.run([np.ascontiguousarray(x)])]


def check(file: Path, runtime: str) -> None:
    expected = json.loads(file.with_suffix(".json").read_text(encoding="utf-8"))
    name, within = f"{expected['name']} in {runtime}", expected["within"]
    onnx.checker.check_model(str(file), full_check=True)
    assert not {"Loop", "If", "Scan"} & {node.op_type for node in onnx.load(str(file)).graph.node}, name
    # Tract's binding for Python cannot return strings.
    if runtime == "tract" and isinstance(expected["label"][0], str):
        return
    run = {"onnxruntime": in_onnxruntime, "tract": in_tract}[runtime](file)
    matrices = [np.array(expected[key], dtype=np.float64) for key in ("scores", "probabilities") if expected[key]]

    def assert_right(outputs: list[np.ndarray], rows: slice) -> None:
        assert outputs[0].tolist() == expected["label"][rows], name
        for found, reference in zip(outputs[1:], matrices, strict=True):
            np.testing.assert_allclose(found, reference[rows], rtol=within, atol=within, err_msg=name)

    x = np.array(expected["x"], dtype=np.float64)
    # onnxruntime lays out its memory in another way when it meets a shape again.
    for rows in 2 * (slice(None), slice(-1, None), slice(16), slice(0)):
        assert_right(run(x[rows]), rows)

    for row in expected["refused"]:
        label, *others = run(np.insert(x, 1, np.array(row, dtype=np.float64), axis=0))
        np.testing.assert_equal(label[1], REFUSED_LABELS[label.dtype.kind], err_msg=f"{name} takes {row}")
        assert all(np.isnan(matrix[1]).all() for matrix in others), f"{name} takes {row}"
        assert_right([np.delete(output, 1, axis=0) for output in (label, *others)], slice(None))


def check_metadata(file: Path) -> None:
    """Runs the manual's own `encode_record`."""
    manual: dict[str, Any] = {}
    blocks = re.findall(r"```python\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)
    exec(next(block for block in blocks if "def encode_record" in block), manual)  # noqa: S102 - the code is our own manual
    expected = json.loads(file.with_suffix(".json").read_text(encoding="utf-8"))
    metadata = onnxruntime.InferenceSession(str(file)).get_modelmeta().custom_metadata_map
    assert json.loads(metadata["classes"]) == ["no", "yes"]
    for record, row in zip(expected["records"], expected["x"], strict=True):
        if row is None:
            np.testing.assert_raises(ValueError, manual["encode_record"], metadata, record)
        else:
            np.testing.assert_array_equal(manual["encode_record"](metadata, record), np.array([row], dtype=np.float64))
    if "probabilities" in expected:
        x = manual["encode_record"](metadata, expected["records"][0])
        (probabilities,) = onnxruntime.InferenceSession(str(file)).run(["probabilities"], {"x": x})
        np.testing.assert_allclose(probabilities[0], expected["probabilities"], rtol=1e-9)


def main() -> None:
    onnxruntime.set_default_logger_severity(ONLY_FATAL_MESSAGES)
    files = sorted(Path(sys.argv[1]).glob("*.onnx"))
    tables = sorted(Path(sys.argv[1]).with_suffix(".tables").glob("*.onnx"))
    assert files and tables, "there are no models; run `cargo test --features onnx` first"
    for runtime in sys.argv[2:]:
        for file in files:
            check(file, runtime)
    for file in tables:
        check_metadata(file)
    print(f"{len(files)} models agree in {' and '.join(sys.argv[2:])}, with onnxruntime {onnxruntime.__version__}")


if __name__ == "__main__":
    main()
