"""Utilisation and GPM. Others may use a real card too, so only the simulated one is expected to be idle."""

import time

import pynvml
import pytest
from cuda.bindings import driver as cu

from contract.card import MIB, MS, device_attribute, ok

SM_ACTIVITY, DRAM = pynvml.NVML_GPM_METRIC_SM_UTIL, pynvml.NVML_GPM_METRIC_DRAM_BW_UTIL


def measure(card, metric, work):
    request = pynvml.c_nvmlGpmMetricsGet_t(version=pynvml.NVML_GPM_METRICS_GET_VERSION, numMetrics=1)
    request.metrics[0].metricId = metric
    request.sample1 = pynvml.nvmlGpmSampleGet(card.nvml, pynvml.nvmlGpmSampleAlloc())
    work()
    ok(cu.cuCtxSynchronize())
    request.sample2 = pynvml.nvmlGpmSampleGet(card.nvml, pynvml.nvmlGpmSampleAlloc())
    pynvml.nvmlGpmMetricsGet(request)
    assert request.metrics[0].nvmlReturn == 0
    return request.metrics[0].value


@pytest.mark.contract
def test_a_running_kernel_shows_in_utilisation_and_in_gpm(card):
    def keep_busy():
        deadline = time.monotonic() + 5
        while True:
            card.launch("spin", 0, 300 * MS, blocks=device_attribute("MULTIPROCESSOR_COUNT"), threads=1024)
            ok(cu.cuCtxSynchronize())
            if pynvml.nvmlDeviceGetUtilizationRates(card.nvml).gpu > 50:
                return
            assert time.monotonic() < deadline

    if pynvml.nvmlGpmQueryDeviceSupport(card.nvml).isSupportedDevice:
        assert measure(card, SM_ACTIVITY, keep_busy) > 20
    else:
        keep_busy()


def test_simulated_activity_follows_the_work(card):
    assert measure(card, SM_ACTIVITY, lambda: time.sleep(0.01)) == 0
    assert pynvml.nvmlDeviceGetUtilizationRates(card.nvml).gpu == 0
    assert 10 < measure(card, SM_ACTIVITY, lambda: card.launch("spin", 0, 300 * MS, blocks=33)) <= 25
    assert measure(card, DRAM, lambda: card.launch("spin", 0, 10 * MS)) == 0
    address = ok(cu.cuMemAlloc(16 * MIB))
    assert measure(card, DRAM, lambda: ok(cu.cuMemsetD8(address, 1, 16 * MIB))) > 0


def test_a_kernel_that_runs_all_the_time_never_reads_as_less(card):
    def while_it_runs():
        while True:
            percent = pynvml.nvmlDeviceGetUtilizationRates(card.nvml).gpu
            if time.monotonic() > ends:
                return
            yield percent

    ends = time.monotonic() + 1.5
    card.launch("spin", 0, 1500 * MS)
    assert 100 in while_it_runs()
    time.sleep(0.1)  # the first 100 may be a rounded one
    assert set(while_it_runs()) <= {100}


def test_kernels_that_overlap_do_not_keep_the_sms_busier_than_the_card(card):
    streams = [card.stream() for _ in range(4)]

    def work_then_rest():
        for stream in streams:
            card.launch("spin", stream, 50 * MS, blocks=device_attribute("MULTIPROCESSOR_COUNT"))
        ok(cu.cuCtxSynchronize())
        time.sleep(time.monotonic() - started)

    started = time.monotonic()
    assert 0 < measure(card, SM_ACTIVITY, work_then_rest) <= 50
