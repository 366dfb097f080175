// Stream order and staging in DLPack and files.

#include <dlpack/dlpack.h>

#include "tests/runtime/support.h"
#include "tests/support/folder.h"

namespace tensor::test {
namespace {

/// Lends `x`. The deleter overwrites it on `stream`, as a library that reused the memory at once would.
DLManagedTensorVersioned* lend_and_reuse(const Tensor& x, const Stream& stream) {
  struct Loan {
    DLManagedTensorVersioned* inner;
    std::function<void()> reuse;
  };
  DLManagedTensorVersioned* inner = to_dlpack(x);
  auto* outer = new DLManagedTensorVersioned(*inner);
  outer->manager_ctx = new Loan{inner, [=] { on(stream, [&] { return x.fill_(-1); }); }};
  outer->deleter = [](DLManagedTensorVersioned* self) {
    const std::unique_ptr<DLManagedTensorVersioned> managed(self);
    const std::unique_ptr<Loan> loan(static_cast<Loan*>(self->manager_ctx));
    loan->reuse();
    loan->inner->deleter(loan->inner);
  };
  return outer;
}

}  // namespace

TEST_CASE("the consumer of an export sees the work before it, and keeps its memory", "[runtime][dlpack][cuda]") {
  twice([](int /*round*/) {
    const Stream producer;
    const Stream consumer;
    const Tensor seen = ready(0);
    const StreamGuard guard(producer);
    Tensor x = ready(1);
    delay();
    x.fill_(2);
    DLManagedTensorVersioned* managed = to_dlpack(x, consumer);
    x.reset();
    // Through the bare address, as another library would.
    const Tensor unseen = from_blob(managed->dl_tensor.data, {1000}, seen.options());
    const Tensor first = on(consumer, [&] { return unseen.clone(); });
    delay(consumer);
    on(consumer, [&] { return seen.copy_(unseen); });
    managed->deleter(managed);
    const Tensor next = full({1000}, -1, seen.options());
    settle();
    check_values(first, {2});
    check_values(seen, {2});
  });
}

TEST_CASE("an import waits for its producer, and goes back only after its readers", "[runtime][dlpack][cuda]") {
  twice([](int /*round*/) {
    for (const bool names_producer : {true, false}) {
      const Stream producer;
      const Stream reader;
      const Tensor x = ready(names_producer ? 1 : 2);
      DLManagedTensorVersioned* managed = lend_and_reuse(x, producer);
      if (names_producer) {
        delay(producer);
        on(producer, [&] { return x.fill_(2); });
      }
      const StreamGuard guard(reader);
      Tensor imported = from_dlpack(managed, names_producer ? std::optional(producer) : std::nullopt);
      const Tensor first = imported.clone();
      delay();
      const Tensor last = imported.clone();
      imported.reset();
      CHECK(reader.query() == !names_producer);
      settle();
      check_values(first, {2});
      check_values(last, {2});
      check_values(x, {-1});
    }
  });
}

TEST_CASE("a graph keeps an import until its replays are done", "[runtime][dlpack][graph][cuda]") {
  twice([](int /*round*/) {
    const Stream producer;
    const Tensor x = ready(2);
    Tensor result;
    {
      Tensor imported = from_dlpack(lend_and_reuse(x, producer), producer);
      const cuda::Graph graph([&] { result = imported + 1; });
      imported.reset();
      delay();
      graph.replay();
    }
    settle();
    check_values(result, {3});
    check_values(x, {-1});
  });
}

TEST_CASE("a file passes through little pinned memory, behind a busy stream too", "[runtime][files][cuda]") {
  const Device device = require_cuda();
  const Folder folder;
  const Tensor x = arange(1 << 24, device);
  cuda::empty_cache();
  cuda::reset_peak_memory_stats(kCPU);
  const int64_t before = cuda::memory_stats(kCPU).in_use_bytes;
  save_safetensors(folder / "x", {{"x", x}});
  delay();
  const Tensor loaded = load_safetensors(folder / "x", device).at("x");
  CHECK(cuda::memory_stats(kCPU).peak_in_use_bytes - before <= 16 << 20);
  CHECK(equal(loaded, x));
  const cuda::NoWaitGuard guard;
  CHECK_REFUSED(load_safetensors(folder / "x", device), "load_safetensors: would wait");
  CHECK_REFUSED(save_npy(folder / "y", x), "save_npy: would wait");
}

}  // namespace tensor::test
