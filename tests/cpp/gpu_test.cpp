#include <gtest/gtest.h>

#include <numeric>

#include "core/memory.hpp"
#include "on_gpu.hpp"
#include "skerry/error.hpp"

namespace skerry {
namespace {

TEST(GpuMemory, StartsAsZerosAndKeepsWhatIsWritten) {
  const Buffer<int> buffer(1000, Gpu::of(on_gpu()));
  std::vector<int> values(600);
  std::iota(values.begin(), values.end(), 1);
  buffer.write(values, 400);
  const Buffer<int> back = buffer.copy_on(nullptr);
  for (int i = 0; i < 1000; ++i) ASSERT_EQ(back[i], std::max(0, i - 399));
}

TEST(GpuLimits, TooMuchMemoryIsRefused) {
  Gpu* gpu = Gpu::of(on_gpu());
  EXPECT_THROW(Buffer<char>(Index{1} << 42, gpu), InputError);
  EXPECT_THROW(gpu->require_memory(0x1p42, "this"), InputError);
  EXPECT_NO_THROW(Buffer<char>(1 << 20, gpu));
}

}  // namespace
}  // namespace skerry
