// What a kernel that is compiled for the CPU asks of the shim. It includes nothing, to compile
// fast.
#pragma once

namespace shim {

struct Coordinate {
  unsigned x;
};

struct Hooks {
  Coordinate thread;
  Coordinate block;
  Coordinate block_size;
  void (*meet_block)();
  // Waits for the 32 lanes of the warp, and gives what each brought.
  const unsigned* (*meet_warp)(unsigned brought);
};

// Runs one thread.
using Entry = void (*)(const Hooks* hooks, void** parameters);

}  // namespace shim
