// Splitting a card's SMs, and green contexts on the parts.
#include <cstring>

#include "sim/cuda/entry.h"
#include "sim/cuda/event.h"
#include "sim/cuda/stream.h"

namespace tranche::sim {
namespace {

constexpr size_t kGreenBytes = 6 * kMiB;
constexpr size_t kStreamsInAPage = 4;

// What a CUdevResource keeps in its private bytes.
struct Resource {
  SmSet sms;
  int gpu;
  bool from_split;
};
static_assert(sizeof(Resource) <= sizeof(CUdevResource::_internal_padding));

struct ResourceSet : Object<ResourceSet, CUdevResourceDesc, CUDA_ERROR_INVALID_VALUE> {
  Resource resource{};
};

struct Green : Object<Green, CUgreenCtx, CUDA_ERROR_INVALID_CONTEXT> {
  std::shared_ptr<Context> context;
};

void require_green() { require(machine().config().green, CUDA_ERROR_NOT_SUPPORTED); }

Context& context_of(CUgreenCtx green) { return Green::from(green).context->usable(); }

CUdevResource pack(const Resource& resource) {
  CUdevResource packed{};
  if (resource.sms.none()) return packed;
  packed.type = CU_DEV_RESOURCE_TYPE_SM;
  packed.sm = {static_cast<unsigned>(resource.sms.count()), model().min_group_sms, model().group_alignment};
  std::memcpy(packed._internal_padding, &resource, sizeof resource);
  return packed;
}

Resource unpack(const CUdevResource& packed) {
  require(packed.type == CU_DEV_RESOURCE_TYPE_SM, CUDA_ERROR_INVALID_RESOURCE_TYPE);
  Resource resource{};
  std::memcpy(static_cast<void*>(&resource), packed._internal_padding, sizeof resource);
  require(resource.sms.any() && resource.sms.count() == packed.sm.smCount, CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION);
  return resource;
}

void describe(const Context& context, CUdevResource* resource, int type) {
  require_green();
  require(type == CU_DEV_RESOURCE_TYPE_SM, CUDA_ERROR_INVALID_RESOURCE_TYPE);
  at(resource) = pack({context.sms, context.gpu, false});
}

}  // namespace

SIM_CALL(cuDeviceGetDevResource, 12040, CUdevice device, CUdevResource* resource, int type) {
  describe(Context(gpu_of(device)), resource, type);
}

SIM_CALL(cuCtxGetDevResource, 12040, CUcontext context, CUdevResource* resource, int type) {
  describe(Context::from(context).usable(), resource, type);
}

SIM_CALL(cuGreenCtxGetDevResource, 12040, CUgreenCtx green, CUdevResource* resource, int type) {
  describe(context_of(green), resource, type);
}

SIM_CALL(cuDevSmResourceSplitByCount, 12040, CUdevResource* groups, unsigned* count, const CUdevResource* input,
         CUdevResource* remainder, unsigned flags, unsigned least) {
  require_green();
  Resource left = unpack(at(input));
  require(!left.from_split && least <= left.sms.count(), CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION);
  const bool loose = (flags & CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING) != 0;
  const size_t size = loose ? round_up(std::max(least, 2U), 2)
                            : round_up(std::max(least, model().min_group_sms), model().group_alignment);
  const unsigned most = groups != nullptr ? at(count) : UINT32_MAX;
  unsigned made = 0;
  SmSet group;
  for (unsigned sm = 0; sm < (loose ? model().sms : model().groupable_sms) && made < most; ++sm) {
    group[sm] = left.sms[sm];
    if (group.count() < size) continue;
    if (groups != nullptr) groups[made] = pack({group, left.gpu, true});
    ++made;
    left.sms &= ~std::exchange(group, {});
  }
  at(count) = made;
  set_if_wanted(remainder, pack({left.sms, left.gpu, true}));
}

SIM_CALL(cuDevResourceGenerateDesc, 12040, CUdevResourceDesc* result, CUdevResource* resources, unsigned count) {
  require_green();
  require(count > 0 && result != nullptr);
  const auto set = std::make_shared<ResourceSet>();
  Resource& whole = set->resource = unpack(at(resources));
  for (const CUdevResource& packed : std::span(resources + 1, count - 1)) {
    const Resource part = unpack(packed);
    require(part.gpu == whole.gpu && (part.sms & whole.sms).none(), CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION);
    whole.sms |= part.sms;
  }
  *result = set->give_to_program();
}

SIM_CALL(cuGreenCtxCreate, 12040, CUgreenCtx* result, CUdevResourceDesc description, CUdevice device, unsigned flags) {
  require_green();
  const Resource& resource = ResourceSet::from(description).resource;
  require(result != nullptr && flags == CU_GREEN_CTX_DEFAULT_STREAM && resource.gpu == gpu_of(device));
  const auto green = std::make_shared<Green>();
  Context& context = *(green->context = std::make_shared<Context>(resource.gpu));
  context.own_memory.resize(kGreenBytes);
  context.parent = retain_primary(device).shared_from_this();
  context.parent->synchronize();
  context.parent->green_children.insert(&context);
  context.parent->dependents[&context] = [&context] { context.deactivate(); };
  context.sms = resource.sms;
  context.id = next_id();
  context.active = true;
  *result = context.green = green->give_to_program();
}

SIM_CALL(cuGreenCtxDestroy, 12040, CUgreenCtx green) {
  const std::shared_ptr<Context> context = Green::from(green).context;
  context->deactivate();
  Green::from(green).retire();
  context->retire();
  context->parent->green_children.erase(context.get());
  context->parent->dependents.erase(context.get());
  release_primary(device_of(context->gpu));
}

SIM_CALL(cuCtxFromGreenCtx, 12040, CUcontext* context, CUgreenCtx green) { at(context) = context_of(green).handle(); }

SIM_CALL(cuGreenCtxStreamCreate, 12050, CUstream* stream, CUgreenCtx green, unsigned flags, int priority) {
  Context& context = context_of(green);
  require(stream != nullptr && flags == CU_STREAM_NON_BLOCKING);
  const size_t pages = (context.streams.size() + 1) / kStreamsInAPage;
  context.own_memory.resize(std::max(context.own_memory.bytes(), kGreenBytes + pages * kPageBytes));
  *stream = create_stream(context, flags, priority)->give_to_program();
}

SIM_CALL(cuGreenCtxRecordEvent, 12040, CUgreenCtx green, CUevent event) { record_context(context_of(green), event); }
SIM_CALL(cuGreenCtxWaitEvent, 12040, CUgreenCtx green, CUevent event) { make_context_wait(context_of(green), event); }

}  // namespace tranche::sim
