"""Every way to take device memory. Each route takes `size` bytes, makes them resident, and returns how to free them."""

from cuda.bindings import driver as cu

from support.gpu import OUT_OF_MEMORY, CudaError, MiB, capture, new_stream, ok

DEVICE = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
PINNED = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
FLOAT = cu.CUarray_format.CU_AD_FORMAT_FLOAT


def plain(size):
    address = ok(cu.cuMemAlloc(size))
    return lambda: ok(cu.cuMemFree(address))


def pitched(size):
    address, _ = ok(cu.cuMemAllocPitch(4000, size // 4096, 4))
    return lambda: ok(cu.cuMemFree(address))


def managed(size):
    address = ok(cu.cuMemAllocManaged(size, 1))
    ok(cu.cuMemsetD8(address, 1, size))
    ok(cu.cuCtxSynchronize())
    return lambda: ok(cu.cuMemFree(address))


def _free_async(address):
    ok(cu.cuMemFreeAsync(address, 0))
    ok(cu.cuStreamSynchronize(0))


def stream_ordered(size):
    address = ok(cu.cuMemAllocAsync(size, 0))
    return lambda: _free_async(address)


def pool(size):
    properties = cu.CUmemPoolProps()
    properties.allocType, properties.location.type, properties.location.id = PINNED, DEVICE, 0
    own = ok(cu.cuMemPoolCreate(properties))
    code, address = cu.cuMemAllocFromPoolAsync(size, own, 0)
    if code != cu.CUresult.CUDA_SUCCESS:
        ok(cu.cuMemPoolDestroy(own))
        raise CudaError(code)
    return lambda: (_free_async(address), ok(cu.cuMemPoolDestroy(own)))


def vmm_properties(location=DEVICE, device=0):
    properties = cu.CUmemAllocationProp()
    properties.type, properties.location.type, properties.location.id = PINNED, location, device
    return properties


def vmm(size):
    handle = ok(cu.cuMemCreate(size, vmm_properties(), 0))
    return lambda: ok(cu.cuMemRelease(handle))


def array(size):
    shape = cu.CUDA_ARRAY_DESCRIPTOR()
    shape.Width, shape.Height, shape.Format, shape.NumChannels = 4096, size // 16384, FLOAT, 1
    handle = ok(cu.cuArrayCreate(shape))
    return lambda: ok(cu.cuArrayDestroy(handle))


def _shape(width, height, depth):
    shape = cu.CUDA_ARRAY3D_DESCRIPTOR()
    shape.Width, shape.Height, shape.Depth, shape.Format, shape.NumChannels = width, height, depth, FLOAT, 1
    return shape


def array_3d(size):
    handle = ok(cu.cuArray3DCreate(_shape(512, 512, size // MiB)))
    return lambda: ok(cu.cuArrayDestroy(handle))


def mipmap(size):
    handle = ok(cu.cuMipmappedArrayCreate(_shape(4096, size // 16384 * 3 // 4, 0), 4))
    return lambda: ok(cu.cuMipmappedArrayDestroy(handle))


def graph(size):
    stream = new_stream()
    taken = []
    source = capture(stream, lambda: taken.append(ok(cu.cuMemAllocAsync(size, stream))))
    executable = ok(cu.cuGraphInstantiate(source, 0))
    code = cu.cuGraphLaunch(executable, stream)
    ok(cu.cuStreamSynchronize(stream))

    def discard():
        ok(cu.cuGraphExecDestroy(executable))
        ok(cu.cuGraphDestroy(source))
        ok(cu.cuStreamDestroy(stream))

    if code[0] != cu.CUresult.CUDA_SUCCESS:
        discard()
        raise CudaError(code[0])
    return lambda: (ok(cu.cuMemFree(taken[0])), discard(), ok(cu.cuDeviceGraphMemTrim(0)))


def module(size):
    ptx = f".version 7.0\n.target sm_70\n.address_size 64\n.visible .global .align 8 .b8 table[{size}];\n\0"
    handle = ok(cu.cuModuleLoadData(ptx.encode()))
    code = cu.cuModuleGetGlobal(handle, b"table")[0]
    if code != cu.CUresult.CUDA_SUCCESS:
        ok(cu.cuModuleUnload(handle))
        raise CudaError(code)
    return lambda: ok(cu.cuModuleUnload(handle))


ROUTES = {
    route.__name__: route
    for route in (plain, pitched, managed, stream_ordered, pool, vmm, array, array_3d, mipmap, graph, module)
}

held = []


def fill(names, size, at_most):
    """Takes pieces through the routes in turn until all of them refuse, and returns how many it got."""
    count = 0
    names = list(names)
    while names and count < at_most:
        name = names.pop(0)
        try:
            held.append(ROUTES[name](size))
        except CudaError as error:
            if error.code != OUT_OF_MEMORY:
                raise
        else:
            count += 1
            names.append(name)
    return count


def release_all():
    while held:
        held.pop()()
