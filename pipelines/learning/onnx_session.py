"""Opens an ONNX network in the one way that is safe in a worker."""

from typing import Any

from pipelines.errors import InputError


def open_session(onnx: bytes) -> Any:
    """Load an ONNX network into ONNX Runtime."""
    import onnxruntime
    from onnxruntime.capi import onnxruntime_pybind11_state as state

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    # Its own threads would outlive the call, and workers fork.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = False  # it would keep each network's peak for good
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(onnx, options, ["CPUExecutionProvider"])
    except (
        state.Fail,
        state.InvalidArgument,
        state.InvalidGraph,
        state.InvalidProtobuf,
        state.NotImplemented,
    ):
        raise InputError("The model's network is not one that ONNX Runtime can run") from None
