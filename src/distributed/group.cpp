// MPI and NCCL sum the wide dtypes. For every other reduction they only move bytes, and each rank reduces one part with
// the library's own kernels: neither has all the dtypes, accumulates wide or keeps NaNs as those do.

#include <climits>
#include <sstream>

#include "src/core/fail.h"
#include "src/core/overlap.h"
#include "src/distributed/mpi.h"
#include "tensor/distributed.h"

namespace tensor::distributed {
namespace {

constexpr const char* kGroup = "Group";

enum class Use : uint8_t { kRead, kWrite };

std::string description_of(const Tensor& tensor) {
  return tensor.defined() ? join({tensor.dtype(), " ", tensor.sizes(), " on ", Device(tensor.device().type())})
                          : "nothing";
}

const char* name_of(ReduceOp op) {
  constexpr const char* kNames[] = {"sum", "product", "min", "max", "mean"};
  return op <= ReduceOp::kMean ? kNames[static_cast<int>(op)] : "unknown";
}

bool sums_natively(const Tensor& tensor, ReduceOp op) {
  // The order of a native sum of floats depends on the machines and on the library's choice of algorithm.
  return op == ReduceOp::kSum && tensor.element_size() >= 4 && tensor.numel() <= INT_MAX &&
         !(tensor.is_floating_point() && is_deterministic());
}

Tensor reduce_over_ranks(const Tensor& stacked, ReduceOp op) {
  switch (op) {
    case ReduceOp::kSum:
      return stacked.sum(0, false, stacked.dtype());
    case ReduceOp::kProduct:
      return stacked.prod(0, false, stacked.dtype());
    case ReduceOp::kMin:
      return stacked.amin(0);
    case ReduceOp::kMax:
      return stacked.amax(0);
    default:
      return stacked.mean(0);
  }
}

}  // namespace

class Connection {
 public:
  Connection(std::optional<int> communicator, Device device) : host(communicator), device_(device) {
    const int gpus = device.is_cuda() ? cuda::device_count() : 0;
    const int local_rank = host.local_rank();
    if (gpus > 0 && !device.has_index()) device_ = {kCUDA, local_rank % gpus};
    const bool exists = device.is_cpu() || (device_.index() >= 0 && device_.index() < gpus);
    host.agree(kGroup, join({"Group(", Device(device.type()), ")"}),
               exists ? "" : join({"there is no GPU for ", device}));
    if (device.is_cuda()) gpus_ = connect_gpus(host, device_);
  }

  Device device() const { return device_; }
  Transport& transport_of(Device place) { return place.is_cpu() ? host : *gpus_; }

  /// Why this group cannot take a tensor, or nothing.
  std::string problem_with(const Tensor& tensor, Use use) const {
    if (!tensor.defined()) return "the tensor is undefined";
    if (tensor.is_cuda() && tensor.device() != device_)
      return join({"the tensor is on ", tensor.device(), ", but the group on ", device_});
    if (use == Use::kWrite && overlaps_itself({nullptr, tensor.dtype(), tensor.sizes(), tensor.strides()}))
      return join(
          {"the tensor overlaps itself (sizes ", tensor.sizes(), ", strides ", tensor.strides(), "); clone it first"});
    return {};
  }

  void check_peer(const char* op, int peer) const {
    if (peer < 0 || peer >= host.size() || peer == host.rank())
      fail<IndexError>(op, "rank ", host.rank(), " of ", host.size(), " has no other rank ", peer);
  }

  /// Opens a call that all ranks make.
  Transport& agree(const char* op, const Tensor& tensor, Use use, const std::string& argument = {}) {
    host.agree(op, join({op, "(", description_of(tensor), argument.empty() ? "" : ", ", argument, ")"}),
               problem_with(tensor, use));
    return transport_of(tensor.device());
  }

  Transport& agree(const char* op, const Tensor& tensor, Use use, ReduceOp reduction) {
    Transport& transport =
        agree(op, tensor, use, join({name_of(reduction), is_deterministic() ? ", deterministic" : ""}));
    if (reduction > ReduceOp::kMean || (reduction == ReduceOp::kMean && !tensor.is_floating_point()))
      fail(op, "cannot take the ", name_of(reduction), " of ", tensor.dtype());
    return transport;
  }

  /// This rank's part of the reduction of a contiguous tensor, as a vector.
  Tensor reduce_part(const char* op, const Tensor& parts, ReduceOp reduction) {
    const int64_t length = parts.numel() / host.size();
    const bool native = sums_natively(parts, reduction);
    const Tensor received = native ? parts.new_empty(length) : parts.new_empty({host.size(), length});
    Transport& transport = transport_of(parts.device());
    if (length > 0) native ? transport.sum_parts(op, received, parts) : transport.exchange(op, received, parts);
    return native ? received : reduce_over_ranks(received, reduction);
  }

  MpiTransport host;

 private:
  Device device_;
  std::unique_ptr<Transport> gpus_;
};

Group::Group(Device device) : Group(std::make_shared<Connection>(std::nullopt, device)) {}
Group Group::from_mpi(int communicator, Device device) {
  return Group(std::make_shared<Connection>(communicator, device));
}

Connection& Group::connection(const char* op) const {
  if (connection_ == nullptr) fail(op, "the Group has been moved from");
  return *connection_;
}

int Group::rank() const { return connection("rank").host.rank(); }
int Group::size() const { return connection("size").host.size(); }
Device Group::device() const { return connection("device").device(); }

void Group::all_reduce(const Tensor& tensor, ReduceOp op) const {
  constexpr const char* kOp = "all_reduce";
  Transport& transport = connection(kOp).agree(kOp, tensor, Use::kWrite, op);
  if (tensor.numel() == 0) return;
  Tensor whole = tensor.contiguous().view(-1);
  if (sums_natively(tensor, op)) {
    transport.sum(kOp, whole);
  } else {
    if (const int64_t rest = whole.numel() % size(); rest > 0) whole = constant_pad_nd(whole, {0, size() - rest});
    transport.gather(kOp, whole, connection(kOp).reduce_part(kOp, whole, op));
  }
  tensor.copy_(whole.narrow(0, 0, tensor.numel()).view(tensor.sizes()));
}

Tensor Group::reduce_scatter(const Tensor& tensor, ReduceOp op) const {
  constexpr const char* kOp = "reduce_scatter";
  connection(kOp).agree(kOp, tensor, Use::kRead, op);
  if (tensor.dim() == 0 || tensor.size(0) % size() != 0)
    fail(kOp, "cannot cut ", tensor.sizes(), " into ", size(), " equal parts");
  std::vector<int64_t> sizes = tensor.sizes().vec();
  sizes[0] /= size();
  return connection(kOp).reduce_part(kOp, tensor.contiguous(), op).view(sizes);
}

Tensor Group::all_gather(const Tensor& tensor) const {
  constexpr const char* kOp = "all_gather";
  Transport& transport = connection(kOp).agree(kOp, tensor, Use::kRead);
  std::vector<int64_t> sizes = tensor.sizes().vec();
  sizes.insert(sizes.begin(), size());
  Tensor all = tensor.new_empty(sizes);
  if (all.numel() > 0) transport.gather(kOp, all, tensor.contiguous());
  return all;
}

void Group::broadcast(const Tensor& tensor, int root) const {
  constexpr const char* kOp = "broadcast";
  Transport& transport =
      connection(kOp).agree(kOp, tensor, rank() == root ? Use::kRead : Use::kWrite, join({"root ", root}));
  if (root < 0 || root >= size()) fail<IndexError>(kOp, "there is no rank ", root, " among ", size());
  if (tensor.numel() == 0) return;
  const Tensor dense =
      rank() == root || tensor.is_contiguous() ? tensor.contiguous() : tensor.new_empty(tensor.sizes());
  transport.broadcast(kOp, dense, root);
  if (rank() != root) tensor.copy_(dense);
}

// A message is a line of text that describes the tensor, and then any elements. A call that is refused still does its
// part, so that the other rank neither waits for ever nor takes the next message for this one.

void Group::send(const Tensor& tensor, int to) const {
  constexpr const char* kOp = "send";
  Connection& ranks = connection(kOp);
  ranks.check_peer(kOp, to);
  if (const std::string problem = ranks.problem_with(tensor, Use::kRead); !problem.empty()) {
    ranks.host.send_text(kOp, "0 0 an error (" + problem + ")", to);
    fail(kOp, problem);
  }
  const Tensor dense = tensor.contiguous();
  ranks.host.send_text(kOp, join({dense.nbytes(), " ", dense.is_cuda(), " ", description_of(dense)}), to);
  if (dense.numel() > 0) ranks.transport_of(dense.device()).send(kOp, dense, to);
}

void Group::receive(const Tensor& tensor, int from) const {
  constexpr const char* kOp = "receive";
  Connection& ranks = connection(kOp);
  ranks.check_peer(kOp, from);
  const std::string problem = ranks.problem_with(tensor, Use::kWrite);
  std::istringstream text(ranks.host.receive_text(kOp, from));
  text.imbue(std::locale::classic());
  int64_t bytes = 0;
  bool on_gpu = false;
  std::string sent;
  std::getline(text >> bytes >> on_gpu >> std::ws, sent);

  const bool matches = problem.empty() && sent == description_of(tensor);
  const Tensor dense = !matches                 ? empty(bytes, dtype(kByte).device(on_gpu ? device() : kCPU))
                       : tensor.is_contiguous() ? tensor
                                                : tensor.new_empty(tensor.sizes());
  if (bytes > 0) ranks.transport_of(dense.device()).receive(kOp, dense, from);
  if (!problem.empty()) fail(kOp, problem);
  if (!matches) fail(kOp, "rank ", from, " sent ", sent, ", but the tensor here is ", description_of(tensor));
  tensor.copy_(dense);
}

void Group::barrier() const {
  constexpr const char* kOp = "barrier";
  std::string problem;
  try {
    if (device().is_cuda()) cuda::current_stream(device().index()).synchronize();
  } catch (const Error& fault) {
    problem = fault.what();
  }
  connection(kOp).host.agree(kOp, "barrier()", problem);
}

}  // namespace tensor::distributed
