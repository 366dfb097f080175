// Tensors between this library and libtorch, in one process.

#include <ATen/ATen.h>
#include <ATen/DLConvertor.h>

#undef CHECK  // libtorch's logging has one too.

#include "tests/support/devices.h"
#include "tests/support/folder.h"
#include "tests/support/layouts.h"

namespace tensor::test {
namespace {

at::Device peer_device(Device device) {
  if (device.is_cuda() && !at::hasCUDA()) SKIP("this libtorch has no CUDA");
  return {device.str()};
}

}  // namespace

TEST_ON_DEVICES("libtorch shares our tensors through DLPack, and we share them back", "[conformance]") {
  const at::Device place = peer_device(device);
  Random random(93);
  for (const ScalarType dtype : kAllDtypes) {
    for (const Layout layout : kLayouts) {
      Placed x(random_array(dtype, {5, 7}, {}, random), layout, device);
      const void* address = x.tensor().data_ptr();
      at::Tensor theirs = at::fromDLPackVersioned(to_dlpack(x.tensor()));
      CHECK((theirs.data_ptr() == address && theirs.device() == place));
      x.tensor().reset();
      check_array(read(from_dlpack(at::toDLPackVersioned(theirs.clone()))), x.array());
      const Tensor back =
          from_dlpack(at::toDLPack(at::fromDLPack(to_unversioned_dlpack(from_dlpack(at::toDLPackVersioned(theirs))))));
      theirs.reset();
      CHECK(back.data_ptr() == address);
      check_array(read(back), x.array());
    }
  }
}

TEST_ON_DEVICES("the two libraries take turns on one tensor, and free it once", "[conformance]") {
  const at::Tensor theirs = at::zeros({1 << 24}, peer_device(device));
  // libtorch stays on the default stream.
  std::optional<cuda::Stream> their_stream;
  std::optional<cuda::StreamGuard> guard;
  if (device.is_cuda()) {
    their_stream = cuda::default_stream();
    guard.emplace(cuda::Stream());
  }
  for (int round = 0; round < 5; ++round) {
    for (int step = 0; step < 10; ++step) theirs.add_(1);
    const Tensor ours = from_dlpack(at::toDLPackVersioned(theirs), their_stream);
    for (int step = 0; step < 10; ++step) ours.mul_(-1);
    ours.mul_(2);
    theirs.copy_(at::fromDLPackVersioned(to_dlpack(ours - 1, their_stream)));
  }
  CHECK((theirs == 589).all().item<bool>());
  CHECK(theirs.use_count() == 1);
  CHECK(theirs.storage().use_count() == 1);
}

TEST_CASE("archives work beside libtorch's own ZIP code", "[conformance]") {
  const Folder folder;
  save_npz(folder / "x.npz", {{"x", arange(3)}}, /*compress=*/true);
  check_values(load_npz(folder / "x.npz").at("x"), {0, 1, 2});
}

}  // namespace tensor::test
