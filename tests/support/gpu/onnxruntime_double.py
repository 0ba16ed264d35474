"""ONNX Runtime's CUDA provider, played by its CPU one. Sessions and bindings are autospecs of the real classes."""

from unittest import mock

import onnxruntime

from tests.support.gpu.tensorrt_double import run_in_place

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


def install_cuda_provider(monkeypatch, machine):
    real_session = onnxruntime.InferenceSession

    def open_session(model, settings=None, *, providers, **options):
        cpu_session = real_session(model, settings or _one_thread(), providers=[CPU], **options)
        if providers == [CPU]:
            return cpu_session
        ((provider, cuda_settings),) = providers
        assert provider == CUDA
        session = mock.create_autospec(real_session, instance=True)
        session.get_providers.return_value = [CUDA, CPU]
        session.get_outputs.side_effect, session.run.side_effect = cpu_session.get_outputs, cpu_session.run
        arrays = {}

        def bind(name, device_type, device_id, element_type, shape, buffer_ptr):
            assert (device_type, device_id) == ("cuda", 0)
            arrays[name] = machine.array(buffer_ptr, shape, element_type)

        def run_with_iobinding(iobinding, run_options):
            assert run_options.get_run_config_entry("disable_synchronize_execution_providers") == "1"
            bound = dict(arrays)
            machine.enqueue(int(cuda_settings["user_compute_stream"]), lambda: run_in_place(cpu_session, bound))

        binding = session.io_binding.return_value = mock.create_autospec(onnxruntime.IOBinding, instance=True)
        binding.bind_input.side_effect = binding.bind_output.side_effect = bind
        session.run_with_iobinding.side_effect = run_with_iobinding
        return session

    monkeypatch.setattr(onnxruntime, "InferenceSession", open_session)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA, CPU])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)


def _one_thread():
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    return settings
