// Mixes a kernel of our own with the library's operations: first on the library's stream, then on one of ours.

#include <cuda_runtime.h>
#include <tensor/tensor.h>

#include <iostream>
#include <stdexcept>

namespace {

using tensor::Tensor;

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

/// The number of steps in which each start reaches 1 under Collatz's rule.
__global__ void count_steps(const int64_t* starts, int32_t* steps, int64_t size) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i >= size) return;
  int32_t count = 0;
  for (int64_t n = starts[i]; n > 1; ++count) n = n % 2 == 0 ? n / 2 : 3 * n + 1;
  steps[i] = count;
}

/// An operation like the library's own: it queues its kernel on the current stream and does not wait.
Tensor collatz_steps(const Tensor& starts) {
  constexpr int kThreads = 256;
  const tensor::DeviceGuard device(starts.device());
  const tensor::cuda::Stream stream = tensor::cuda::current_stream();
  const Tensor dense = starts.contiguous();
  Tensor steps = dense.new_empty(dense.sizes(), tensor::kInt);
  if (dense.numel() == 0) return steps;
  // The library cannot see this kernel, and `starts` may have been allocated for another stream.
  dense.record_stream(stream);
  count_steps<<<(dense.numel() + kThreads - 1) / kThreads, kThreads, 0, stream.handle()>>>(
      dense.data_ptr<int64_t>(), steps.data_ptr<int32_t>(), dense.numel());
  check(cudaGetLastError());
  return steps;
}

void report(const char* where, const Tensor& starts) {
  const auto [steps, position] = collatz_steps(starts).max(0);
  std::cout << "on " << where << ": " << starts[position].item() << " takes " << steps.item() << " steps\n";
}

void run() {
  const Tensor starts = tensor::arange(1, 1'000'000, tensor::kCUDA);
  report("the library's stream", starts);

  cudaStream_t handle = nullptr;
  check(cudaStreamCreateWithFlags(&handle, cudaStreamNonBlocking));
  {
    const auto ours = tensor::cuda::Stream::wrap(handle);
    // Ordering streams is the caller's job, and `starts` was written on the default one.
    ours.wait(tensor::cuda::default_stream());
    const tensor::cuda::StreamGuard guard(ours);
    report("our own stream", starts);
  }
  check(cudaStreamDestroy(handle));
}

}  // namespace

int main() {
  try {
    run();
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "custom_kernel: " << error.what() << '\n';
    return 1;
  }
}
