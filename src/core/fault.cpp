#include "src/core/fault.h"

#include "src/core/fail.h"

namespace tensor {

void throw_if_fault(const char* op, const math::Fault& fault) {
  switch (fault.kind) {
    case math::FaultKind::kNone:
      return;
    case math::FaultKind::kDivisionByZero:
      fail(op, "cannot divide the integer ", fault.value, " by 0");
    case math::FaultKind::kIndexOutOfRange:
      fail<IndexError>(op, "index ", fault.value, " is out of range for a dimension of size ", fault.bound);
    case math::FaultKind::kSourceTooShort:
      fail(op, "the mask selects ", fault.value, " elements, but the source has ", fault.bound);
    case math::FaultKind::kBadRepeatCount:
      fail(op, "the count ", fault.value, fault.value < 0 ? " is negative" : " overflows the total");
    case math::FaultKind::kWrongTotal:
      fail(op, "the counts add up to ", fault.value, ", but output_size is ", fault.bound);
  }
}

}  // namespace tensor
