// Memory that the program has freed and that the device may still be using. The driver looks after that for its own
// allocations; for the guest's mappings, unmapping too early is a GPU fault.
#pragma once

#include "guest/link/support.h"

namespace tranche::guest::retire {

struct Item {
  CUcontext context;
  CUdeviceptr address;
  size_t bytes;
  void (*release)(const Item&);
};

// Waits for the context and releases the item, as cuMemFree does. While a capture is open, waiting would invalidate
// it, and the item is left for sweep(). After an error the item is still the caller's.
CUresult after_context(const Item& item);

// Leaves the item for a sweep() after the stream has come this far.
CUresult after_stream(const Item& item, CUstream stream);

// Releases what has become safe to. With nothing waiting this is one load.
void sweep();

// The context is ending, and the items' owners free all that they have in it.
void forget_all_of(CUcontext context);

}  // namespace tranche::guest::retire
