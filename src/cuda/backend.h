#pragma once

#include "src/core/backend.h"

namespace tensor::cuda {

class CudaBackend final : public GpuBackend {
 public:
  Device resolve(const char* op, Device device) override;
  Memory allocate(const Site& site, int64_t bytes) override;
  void check_address(const Site& site, const void* address) override;
  void copy_bytes(const Site& site, void* destination, const void* source, int64_t bytes) override;

  void send(const Site& site, Device target, void* destination, const void* source, int64_t bytes) override;
  bool admit_peer(Site& site, Device peer) override;
  Memory allocate_pinned(const Site& site, int64_t bytes) override;
  void hold(const Site& site, const Memory& pinned) override;
  Memory borrow(const Site& site, void* data, void* owner, Memory::Release give_back,
                const std::optional<Stream>& lender) override;
  int ordinal_of(Device device) override;
  void wait(const Site& site) override;

  void map(const Site& site, const MapCall& call) override;
  void reduce(const Site& site, const ReduceCall& call) override;
  void map_fused(const Site& site, const Program& program, const FusedLoop& loop) override;
  void reduce_fused(const Site& site, const Program& program, const FusedReduceCall& call) override;
  void sequence(const Site& site, const View& output, const math::Sequence& values) override;
  bool scans_narrow_integers() const override { return false; }
  void scan(const Site& site, const ScanCall& call) override;
  void join(const Site& site, const JoinCall& call) override;

  void gather(const Site& site, const IndexCall& call) override;
  void scatter(const Site& site, const ScatterCall& call) override;
  void locate(const Site& site, const LocateCall& call) override;
  Selection survey(const Site& site, const char* mask, int64_t size, bool counts) override;
  void compact(const Site& site, const Selection& selection, const CompactCall& call) override;
  int64_t drop_repeats(const Site& site, const RepeatsCall& call) override;
  void number_runs(const Site& site, const RunsCall& call) override;

  SortReach sort_reach(int64_t length, int64_t numel) const override;
  void sort(const Site& site, const SortCall& call) override;
  void search(const Site& site, const SearchCall& call) override;

  void draw(const Site& site, const DrawCall& call) override;
  void shuffle(const Site& site, const ShuffleCall& call) override;
  void choose(const Site& site, const ChoiceCall& call) override;
  bool try_race(const Site& site, const ChoiceCall& call) override;
  void check_races(const Site& site, const RaceResults& races) override;
  void sample_tokens(const Site& site, const TokenCall& call) override;

  ProductRoute route(const ProductCall& call) const override;
  void multiply(const Site& site, const ProductCall& call) override;
  bool gemm(const Site& site, const GemmCall& call) override;
  void cross(const Site& site, const ProductCall& call) override;
  void band(const Site& site, const BandCall& call) override;
  void normalise(const Site& site, math::Normalisation kind, ScalarType dtype,
                 const math::NormalisedLines& lines) override;
  void pool(const Site& site, ScalarType dtype, const math::Pooling& pooling) override;
  Solvers& solvers() override;
};

class CudaSolvers final : public Solvers {
 public:
  TENSOR_OVERRIDE_SOLVERS;
};

}  // namespace tensor::cuda
