#pragma once

// As kernels.h, for graphs.

namespace tensor::cuda {

const void* random_base_kernel();
const void* forward_fault_kernel();

}  // namespace tensor::cuda
