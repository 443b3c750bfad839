from benchmarks.service.postgres import free_port
from tests.simulated import Card, Cuda


def test_doctor_checks_a_device_and_names_what_is_wrong(hpo, data):
    unreachable = f"postgresql://hpo@127.0.0.1:{free_port()}/hpo"
    flags = "--data", data, "--device", "cpu", "--storage", unreachable
    lines = hpo("doctor", *flags, status=1).out.splitlines()
    (wrong,) = [line for line in lines if line.startswith("wrong")]
    assert "127.0.0.1" in wrong
    assert any(line.split()[:2] == ["ok", "cpu"] and "images/s" in line for line in lines)


def test_doctor_names_a_gpu_that_cuda_cannot_use(hpo, monkeypatch, tmp_path):
    Cuda(monkeypatch, tmp_path, [Card()], driver_works=False)
    lines = hpo("doctor", "--device", "cuda", status=1).out.splitlines()
    (wrong,) = [line for line in lines if line.startswith("wrong")]
    assert "no device 'cuda'" in wrong and any("that the driver supports" in each for each in lines)
