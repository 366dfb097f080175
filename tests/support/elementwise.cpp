#include "tests/support/elementwise.h"

#include <algorithm>
#include <cmath>

namespace tensor::test {
namespace {

/// One set of inputs in one set of layouts.
class Trial {
 public:
  Trial(const ElementwiseSpec& spec, ScalarType dtype, const Sizes& sizes, const std::array<Layout, 3>& layouts,
        Device device, Random& random)
      : spec_(spec), sizes_(sizes), layouts_(layouts), device_(device), common_(dtype) {
    if (spec.gives == Gives::kFloatResult && !isFloatingType(dtype)) common_ = kFloat;
    result_ = spec.gives == Gives::kTruth ? kBool : common_;
    for (int i = 0; i < spec.inputs; ++i) {
      Array array = random_array(i == spec.mask ? kBool : dtype, sizes, spec.draw, random);
      if (spec.divides && i == spec.inputs - 1 && !isFloatingType(dtype)) std::ranges::replace(array.values, 0, 1);
      placed_.emplace_back(array, layouts.at(i), device);
      inputs_.push_back(placed_.back().tensor());
    }
    for (int64_t i = 0; i < count_of(sizes); ++i) expected_.push_back(expect(i));
  }

  void run(Layout out_layout) {
    INFO("first input " << describe(inputs_.front()) << "\nlast input " << describe(inputs_.back()));
    const Array fresh = read(spec_.forms.fresh(inputs_));
    check(fresh, "fresh");
    if (device_.is_cuda() && spec_.ulps <= 1) check_against_cpu(fresh);
    if (spec_.forms.out) {
      Placed out(poisoned(result_, sizes_), out_layout, device_);
      INFO("out " << describe(out.tensor()));
      spec_.forms.out(out.tensor(), inputs_);
      check_array(out.read_checking_holes(), fresh);
    }
    for (const Placed& input : placed_) input.check_unchanged();
    if (spec_.forms.in_place) check_in_place(fresh);
  }

 private:
  Expected expect(int64_t index) const {
    const auto at = [&](size_t input) {
      return input < placed_.size() ? round_to(common_, placed_[input].array().values[index]) : 0;
    };
    const Arguments<Real> x{at(0), at(1), at(2), common_};
    if (!isFloatingType(common_) && spec_.integer) {
      return {wrap_to(
          result_, spec_.integer({static_cast<Wide>(x.a), static_cast<Wide>(x.b), static_cast<Wide>(x.c), common_}))};
    }
    const Real value = spec_.real(x);
    if (!isFloatingType(result_)) return {round_to(result_, value)};
    // A zero that does not come from cancelling has to be exact, with its sign.
    const Real magnitude = spec_.scale ? std::fmax(std::fabs(value), spec_.scale(x)) : std::fabs(value);
    return {value, magnitude == 0 ? 0 : spec_.ulps * ulp(computed_in(result_), magnitude)};
  }

  void check(const Array& actual, const char* form) const {
    INFO(form);
    std::vector<const Array*> arrays;
    arrays.reserve(placed_.size());
    for (const Placed& input : placed_) arrays.push_back(&input.array());
    check_array(actual, result_, sizes_, expected_, arrays);
  }

  void check_against_cpu(const Array& fresh) const {
    INFO("against the CPU");
    Inputs on_cpu;
    for (size_t i = 0; i < placed_.size(); ++i)
      on_cpu.push_back(Placed(placed_[i].array(), layouts_.at(i), kCPU).tensor());
    check_array(fresh, read(spec_.forms.fresh(on_cpu)));
  }

  void check_in_place(Array fresh) {
    INFO("in place");
    if (!canCast(result_, inputs_[0].dtype()) || layouts_[0] == Layout::kExpanded) {
      CHECK_REFUSED(spec_.forms.in_place(inputs_), "cannot write");
      placed_[0].check_unchanged();
      return;
    }
    spec_.forms.in_place(inputs_);
    fresh.dtype = inputs_[0].dtype();
    check_array(placed_[0].read_checking_holes(), fresh);
  }

  const ElementwiseSpec& spec_;
  Sizes sizes_;
  std::array<Layout, 3> layouts_;
  Device device_;
  ScalarType common_;
  ScalarType result_;
  std::vector<Placed> placed_;
  Inputs inputs_;
  std::vector<Expected> expected_;
};

void check_refused(Device device, const ElementwiseSpec& spec, ScalarType dtype) {
  CAPTURE(dtype);
  Inputs inputs;
  for (int i = 0; i < spec.inputs; ++i) inputs.push_back(make({1}, i == spec.mask ? kBool : dtype, device));
  CHECK_THROWS_AS(spec.forms.fresh(inputs), Error);
}

}  // namespace

void check_elementwise(Device device, const ElementwiseSpec& spec) {
  Random random(1);
  // Rows that are whole vectors, and rows that are not. Both are large enough to be tiled.
  const std::array<Sizes, 2> shapes = {{{18, 20}, {19, 21}}};
  for (const ScalarType dtype : kAllDtypes) {
    if (std::ranges::find(spec.dtypes, dtype) == spec.dtypes.end()) {
      check_refused(device, spec, dtype);
      continue;
    }
    for (const Sizes& sizes : shapes) {
      for (const Layout layout : kLayouts) {
        const Layout out = kWritableLayouts.at(random() % kWritableLayouts.size());
        Trial(spec, dtype, sizes, {layout, layout, layout}, device, random).run(out);
        if (spec.inputs > 1)
          Trial(spec, dtype, sizes, {out, layout, Layout::kDense}, device, random).run(Layout::kDense);
      }
    }
    for (const Sizes& sizes : {Sizes{}, Sizes{1}, Sizes{0, 3}})
      Trial(spec, dtype, sizes, {}, device, random).run(Layout::kHoled);
  }
}

}  // namespace tensor::test
