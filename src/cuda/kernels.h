#pragma once

// The compiled kernels, as addresses for `launch`. The files in instances/ define these, a few at a time, so that
// they compile in parallel.

#include "kernels/math/running.h"
#include "tensor/dtype.h"

namespace tensor::cuda {

struct MapKernels {
  const void* flat;
  const void* strided;
  const void* tiled;
};

template <class Group>
MapKernels map_kernels(int member, ScalarType dtype);

struct ReduceKernels {
  const void* rows;
  const void* columns;
  const void* merge;
  int64_t state_bytes;
};

template <class Reducer>
ReduceKernels reduce_kernels(ScalarType dtype);

const void* sequence_kernel(ScalarType dtype);

struct ScanKernels {
  const void* one_column;
  const void* tiles;
  const void* columns;
  int64_t mailbox_bytes;
};

template <class Running>
ScanKernels scan_kernels(ScalarType dtype);

int64_t most_part_table_words();
/// For words of 0 bytes, the one that converts.
const void* join_kernel(int64_t word_bytes, int64_t table_words);
const void* tiled_join_kernel(int64_t element_bytes);

const void* survey_kernel();
const void* masked_move_kernel(int64_t element_bytes, bool packs);
const void* coordinates_kernel();
const void* repeats_kernel(int64_t element_bytes);

const void* direct_kernel(int64_t word_bytes, bool gathers);
const void* staged_gather_kernel(int64_t element_bytes);
const void* locate_kernel();
const void* runs_kernel();

struct BucketKernels {
  const void* count;
  const void* fill;
};

BucketKernels bucket_kernels(int64_t element_bytes);

struct CellKernels {
  const void* tiles;
  const void* finish;
  /// Null for assignments, and for cells of two passes.
  const void* buckets;
  int64_t cell_bytes;
  int64_t empty_word;
  int passes;
};

/// There are none for products.
CellKernels cell_kernels(math::Combine combine, ScalarType dtype, bool deterministic);

struct GroupKernels {
  const void* elements;
  const void* packs;
  int64_t pack_width;
  int64_t state_bytes;
};

const void* keys_kernel();
GroupKernels group_kernels(math::Combine combine, ScalarType dtype);

struct SortKernels {
  const void* network;
  const void* pick;
  const void* block;
  const void* count_digits;
  const void* sweep;
  const void* sweep_keys;
  const void* find_runs;
  const void* find_positions;
  const void* write_modes;
  const void* search;
};

SortKernels sort_kernels(int64_t element_bytes);

struct SelectKernels {
  const void* block;
  const void* count_digits;
  const void* tally;
  const void* write;
};

SelectKernels select_kernels(int64_t element_bytes);

}  // namespace tensor::cuda
