#include "src/cuda/graph.h"

#include "src/core/quietly.h"
#include "src/cuda/graph_kernels.h"
#include "src/cuda/queue.h"
#include "tensor/graph.h"

namespace tensor::cuda {
namespace {

constexpr const char* kReplay = "Graph::replay";

/// The node that a capturing stream added last.
cudaGraphNode_t last_node(const char* op, cudaStream_t stream) {
  cudaStreamCaptureStatus status{};
  const cudaGraphNode_t* nodes = nullptr;
  const cudaGraphEdgeData* edges = nullptr;
  size_t count = 0;
#if CUDART_VERSION >= 13000
  check(op, cudaStreamGetCaptureInfo(stream, &status, nullptr, nullptr, &nodes, &edges, &count));
#else
  check(op, cudaStreamGetCaptureInfo_v3(stream, &status, nullptr, nullptr, &nodes, &edges, &count));
#endif
  if (count != 1) fail(op, "the capture was broken by a CUDA call that cannot be captured");
  return nodes[0];
}

math::RandomWords* words_in(const Memory& memory) { return reinterpret_cast<math::RandomWords*>(memory.address()); }

}  // namespace

CapturedGraph::CapturedGraph(const Site& site)
    : site_(site),
      lease_(StreamLease::make_stream(Gpu::of(site).lease_stream(site.op, nullptr, StreamState::Role::kGraph))),
      own_(StreamLease::state_of(site.op, lease_)) {
  // A new stream is still clearing its record of faults.
  start_after(own_.mark(site.op));
  own_.set_holds_graph(true);
}

CapturedGraph::~CapturedGraph() {
  // The graph's stream is not leased again until it is idle, which covers the temporaries.
  quietly([this] {
    for (StreamState* stream : replayed_on_) own_.wait_for(site_.op, *stream);
    for (const auto& [owner, share] : kept_) CachingAllocator::hold(site_.op, share, own_);
    if (!tasks_.empty()) own_.mark(site_.op).wait_on_host(site_.op);
  });
  // The driver frees these once the queued replays are done.
  if (executable_ != nullptr) cudaGraphExecDestroy(executable_);
  if (graph_ != nullptr) cudaGraphDestroy(graph_);
  own_.set_holds_graph(false);
}

template <class... Arguments>
cudaGraphNode_t CapturedGraph::add_node(const char* op, const void* kernel, const Arguments&... arguments) const {
  Queue({op, site_.device}).launch(kernel, {.blocks = 1, .threads = 1}, arguments...);
  return last_node(op, own_.handle());
}

template <class... Arguments>
void CapturedGraph::set_arguments(cudaGraphNode_t node, const void* kernel, Arguments... arguments) const {
  void* addresses[] = {static_cast<void*>(&arguments)...};
  const cudaKernelNodeParams launch{const_cast<void*>(kernel), dim3(1), dim3(1), 0, addresses, nullptr};
  // Replays that are already queued keep their arguments.
  check(kReplay, cudaGraphExecKernelNodeSetParams(executable_, node, &launch));
}

cudaError_t CapturedGraph::end_capture() {
  Capture::set_active(nullptr);
  own_.set_capture(nullptr);
  return cudaStreamEndCapture(own_.handle(), &graph_);
}

void CapturedGraph::capture(const std::function<void()>& work) {
  const StreamGuard guard(lease_);
  // The stricter modes forbid growing a cache and creating a cuBLAS handle.
  check(site_.op, cudaStreamBeginCapture(own_.handle(), cudaStreamCaptureModeRelaxed));
  own_.set_capture(this);
  Capture::set_active(this);
  try {
    work();
    const kernels::FaultChannel faults = own_.fault_channel(site_.op);
    fault_node_ = add_node(site_.op, forward_fault_kernel(), faults, faults);
  } catch (...) {
    end_capture();
    cudaGetLastError();
    throw;
  }
  check(site_.op, end_capture());
  check(site_.op, cudaGraphInstantiate(&executable_, graph_, 0));
}

math::RandomSource CapturedGraph::take_words(const char* op, const void* generator, Advance advance) {
  if (!draws_.contains(generator)) {
    Memory base = cuda_backend().allocate({op, site_.device}, sizeof(math::RandomWords));
    auto* node = add_node(op, random_base_kernel(), words_in(base), math::RandomWords{});
    draws_.emplace(generator, Draws{std::move(advance), std::move(base), node, 0});
  }
  Draws& draws = draws_.at(generator);
  return {{0, draws.calls++}, words_in(draws.base)};
}

void CapturedGraph::call_on_host(const char* op, std::function<void()> task) {
  const cudaHostFn_t call = [](void* stored) { quietly(*static_cast<std::function<void()>*>(stored)); };
  check(op,
        cudaLaunchHostFunc(Queue({op, site_.device}).stream().handle(), call, &tasks_.emplace_back(std::move(task))));
}

void CapturedGraph::replay() {
  check_not_capturing(kReplay, "launches a graph");
  const Queue queue({kReplay, site_.device});
  StreamState& stream = queue.stream();
  const std::scoped_lock lock(mutex_);
  for (const Marker& marker : prerequisites_) stream.wait_for(kReplay, marker.event());
  prerequisites_.clear();
  if (&stream != latest_) {
    set_arguments(fault_node_, forward_fault_kernel(), own_.fault_channel(kReplay), queue.fault_channel());
    replayed_on_.insert(&stream);
    latest_ = &stream;
  }
  for (const auto& [generator, draws] : draws_)
    set_arguments(draws.node, random_base_kernel(), words_in(draws.base), draws.advance(draws.calls));
  check(kReplay, cudaGraphLaunch(executable_, stream.handle()));
}

Graph::Graph(const std::function<void()>& work, Device device) {
  constexpr const char* kOp = "Graph";
  if (!device.is_cuda()) fail(kOp, "the cpu has no graphs");
  if (!work) fail(kOp, "the function is empty");
  check_not_capturing(kOp, "starts a capture");
  captured_ = std::make_shared<CapturedGraph>(Site{kOp, resolve(kOp, device)});
  captured_->capture(work);
}

void Graph::replay() const {
  if (captured_ == nullptr) fail(kReplay, "the Graph has been moved from");
  captured_->replay();
}

}  // namespace tensor::cuda
