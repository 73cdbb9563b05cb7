"""For agents: MIG as an administrator handles it, through NVIDIA's own client. Only simulated cards are changed.

Each function lets go of NVML before it returns, because an A100 changes its mode only while nobody has it open.
"""

import contextlib
import itertools
import os

import pynvml as nv


@contextlib.contextmanager
def card(gpu=0):
    nv.nvmlInit()
    try:
        yield nv.nvmlDeviceGetHandleByIndex(gpu)
    finally:
        nv.nvmlShutdown()


def card_to_change(gpu):
    assert "TRANCHE_SIMULATE" in os.environ, "tests leave a real card as they found it"
    return card(gpu)


def numbered(describe):
    """What `describe` gives for each number up to the first that the driver does not know."""
    for number in itertools.count():
        try:
            yield describe(number)
        except nv.NVMLError_NotSupported:
            continue
        except nv.NVMLError_InvalidArgument:
            return


def profiles_of(device):
    found = numbered(lambda number: nv.nvmlDeviceGetGpuInstanceProfileInfo(device, number))
    return {profile.name.removeprefix("MIG "): profile for profile in found}


def placements_of(device, profile):
    places, count = (nv.c_nvmlGpuInstancePlacement_t * 64)(), nv.c_uint(64)
    nv.nvmlDeviceGetGpuInstancePossiblePlacements(device, profile.id, places, nv.byref(count))
    return [(place.start, place.size) for place in places[: count.value]]


def instances_of(device, profile):
    handles, count = (nv.c_nvmlGpuInstance_t * 64)(), nv.c_uint(0)
    nv.nvmlDeviceGetGpuInstances(device, profile.id, handles, nv.byref(count))
    return handles[: count.value]


def part_profiles_of(instance):
    return list(numbered(lambda number: nv.nvmlGpuInstanceGetComputeInstanceProfileInfo(instance, number, 0)))


def parts_of(device, instance_id):
    """The MIG devices of one GPU instance."""
    found = []
    for index in range(nv.nvmlDeviceGetMaxMigDeviceCount(device)):
        with contextlib.suppress(nv.NVMLError_NotFound):
            found.append(nv.nvmlDeviceGetMigDeviceHandleByIndex(device, index))
    return [part for part in found if nv.nvmlDeviceGetGpuInstanceId(part) == instance_id]


def describe(device, instance):
    info = nv.nvmlGpuInstanceGetInfo(instance)
    parts = parts_of(device, info.id)
    return {
        "id": info.id,
        "profile": next(name for name, profile in profiles_of(device).items() if profile.id == info.profileId),
        "start": info.placement.start,
        "parts": [nv.nvmlDeviceGetAttributes(part).computeInstanceSliceCount for part in parts],
        "uuids": [nv.nvmlDeviceGetUUID(part) for part in parts],
    }


def mode(gpu=0):
    """The current mode and the pending one."""
    with card(gpu) as device:
        return [bool(value) for value in nv.nvmlDeviceGetMigMode(device)]


def set_mode(enabled, gpu=0):
    """Returns NVML's activation status."""
    with card_to_change(gpu) as device:
        return nv.nvmlDeviceSetMigMode(device, int(enabled))


def enable(gpu=0):
    assert set_mode(True, gpu) == nv.NVML_SUCCESS


def create(profile, start=None, parts=None, gpu=0):
    """Makes an instance such as "3g.40gb", and returns it as `layout` does.

    `parts` lists the slices of each compute instance. By default there is one that fills it.
    """
    with card_to_change(gpu) as device:
        wanted = profiles_of(device)[profile]
        if start is None:
            instance = nv.nvmlDeviceCreateGpuInstance(device, wanted.id)
        else:
            place = nv.c_nvmlGpuInstancePlacement_t(start, placements_of(device, wanted)[0][1])
            instance = nv.nvmlDeviceCreateGpuInstanceWithPlacement(device, wanted.id, nv.byref(place))
        for slices in [wanted.sliceCount] if parts is None else parts:
            fitting = [part for part in part_profiles_of(instance) if part.sliceCount == slices]
            nv.nvmlGpuInstanceCreateComputeInstance(instance, max(fitting, key=lambda p: p.multiprocessorCount).id)
        return describe(device, instance)


def destroy(instance_id, gpu=0):
    """Removes an instance with its parts."""
    with card_to_change(gpu) as device:
        instance = nv.nvmlDeviceGetGpuInstanceById(device, instance_id)
        for part_id in [nv.nvmlDeviceGetComputeInstanceId(part) for part in parts_of(device, instance_id)]:
            nv.nvmlComputeInstanceDestroy(nv.nvmlGpuInstanceGetComputeInstanceById(instance, part_id))
        nv.nvmlGpuInstanceDestroy(instance)


def read_layout(device):
    instances = [one for profile in profiles_of(device).values() for one in instances_of(device, profile)]
    return sorted((describe(device, one) for one in instances), key=lambda one: one["start"])


def settled(read, gpu):
    """NVML has no snapshot, so a reading fails if a daemon removes an instance or ends the mode in the middle of it."""
    for _ in range(20):
        with card(gpu) as device, contextlib.suppress(nv.NVMLError):
            return read(device)
    with card(gpu) as device:
        return read(device)


def layout(gpu=0):
    """Each instance's id, profile, start, parts and their UUIDs, in the order of their starts."""
    return settled(read_layout, gpu)


def layout_if_enabled(gpu=0):
    return settled(lambda device: read_layout(device) if nv.nvmlDeviceGetMigMode(device)[0] else None, gpu)


def divide(profiles, gpu=0):
    """Turns the mode on and makes those instances. Returns the UUID of each."""
    enable(gpu)
    return [create(profile, gpu=gpu)["uuids"][0] for profile in profiles]
