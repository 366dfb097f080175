#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "tests/support/devices.h"
#include "tests/support/folder.h"
#include "tests/support/layouts.h"

namespace tensor::test {
namespace {

using namespace std::string_literals;
namespace fs = std::filesystem;

Tensor load_bytes(const Folder& folder, const std::string& bytes) {
  std::ofstream(folder / "given.npy", std::ios::binary) << bytes;
  return load_npy(folder / "given.npy");
}

std::string npy(const std::string& header, const std::string& data, char version = 1) {
  return "\x93NUMPY"s + version + '\0' + static_cast<char>(header.size()) + std::string(version == 1 ? 1 : 3, '\0') +
         header + data;
}

std::string header(const std::string& descr, const std::string& shape) {
  return "{'descr': '" + descr + "', 'fortran_order': False, 'shape': " + shape + ", }\n";
}

}  // namespace

TEST_ON_DEVICES("a saved tensor of any layout loads as the same tensor", "[files]") {
  const Folder folder;
  Random random(21);
  for (const ScalarType dtype : kAllDtypes) {
    if (dtype == kBFloat16) continue;
    for (const Sizes& sizes : {Sizes{3, 4}, Sizes{5}, Sizes{}, Sizes{0, 3}}) {
      Placed x(random_array(dtype, sizes, {}, random), kLayouts.at(random() % kLayouts.size()), device);
      save_npy(folder / "x.npy", x.tensor());
      const Tensor loaded = load_npy(folder / "x.npy", device);
      CHECK(loaded.device() == device);
      check_array(read(loaded), x.array());
    }
  }
  CHECK(folder.entries() == 1);
}

TEST_CASE("save_npy writes the bytes that NumPy specifies", "[files]") {
  const Folder folder;
  save_npy(folder / "x.npy", tensor({1, 258}, kShort));
  std::ostringstream bytes;
  bytes << std::ifstream(folder / "x.npy", std::ios::binary).rdbuf();
  const std::string text = "{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }";
  CHECK(bytes.str() == npy(text + std::string(117 - text.size(), ' ') + "\n", "\1\0\2\1"s));
}

TEST_CASE("load_npy honours every field", "[files]") {
  const Folder folder;
  check_array(read(load_bytes(folder, npy(header(">i2", "(2,)"), "\1\2\xFF\xFE"))), {kShort, {2}, {258, -2}});
  check_array(read(load_bytes(folder, npy(header("<u2", "(1L, 1L)"), "\xFF\xFF", 2))), {kInt, {1, 1}, {65535}});
  check_array(read(load_bytes(folder, npy(header(">u4", "()"), "\xFF\0\0\1"s, 3))), {kLong, {}, {0xFF000001}});
  const std::string reordered = R"({ "shape":(2,3),"fortran_order" :True, "descr":"|u1"})";
  check_array(read(load_bytes(folder, npy(reordered, "\1\4\2\5\3\6"))), {kByte, {2, 3}, {1, 2, 3, 4, 5, 6}});
}

TEST_CASE("load_npy names the file and the cause of a refusal", "[files]") {
  const Folder folder;
  CHECK_REFUSED(load_npy(folder / "absent.npy"), "absent.npy': cannot open it");
  CHECK_REFUSED(load_npy(folder / ""), "not a regular file");
  CHECK_REFUSED(load_bytes(folder, "PK\3\4 and so on"), "given.npy': it is not an .npy file");
  CHECK_REFUSED(load_bytes(folder, npy(header("<f4", "()"), "", 4)), "version 4.0 is not supported");
  CHECK_REFUSED(load_bytes(folder, npy(header("<c8", "()"), "")), "the dtype '<c8' is not supported");
  CHECK_REFUSED(load_bytes(folder, npy(header("<f4", "(1000000000000,)"), "abcd")),
                "needs 4000000000000 bytes, and 4 are left");
  CHECK_REFUSED(load_bytes(folder, npy(header("<f4", "(4294967296, 4294967296)"), "")),
                "given.npy': its shape is impossible");
  CHECK_REFUSED(load_bytes(folder, npy(header("<f4", "(-1,)"), "")), "expected a size");
  CHECK_REFUSED(load_bytes(folder, npy("{'descr': [('a', '<f4')]}", "")), "structured dtypes");
  CHECK_REFUSED(load_bytes(folder, npy("{'descr': '<f4'}", "")), "lacks");
}

TEST_CASE("a damaged file loads or throws", "[files]") {
  const Folder folder;
  const std::string whole = npy(header("<i2", "(2, 3)"), std::string(12, '\1'));
  for (size_t length = 0; length < whole.size(); ++length)
    CHECK_THROWS_AS(load_bytes(folder, whole.substr(0, length)), Error);
  Random random(22);
  for (int trial = 0; trial < 1000; ++trial) {
    std::string damaged = whole;
    damaged[random() % whole.size()] = static_cast<char>(random());
    try {
      const Tensor loaded = load_bytes(folder, damaged);
      CHECK(loaded.numel() <= 12);
    } catch (const Error& error) {
      CHECK_THAT(error, Says("given.npy"));
    }
  }
}

TEST_CASE("a save replaces the file whole or not at all", "[files]") {
  const Folder folder;
  save_npy(folder / "x.npy", ones({2}));
  fs::permissions(folder / "x.npy", fs::perms::owner_read | fs::perms::owner_write);
  CHECK_REFUSED(save_npy(folder / "x.npy", ones({2}, kBFloat16)), "NumPy has no bfloat16");
  CHECK_REFUSED(save_npy(folder / "absent/x.npy", ones({2})), "cannot create it");
  check_values(load_npy(folder / "x.npy"), {1, 1});

  fs::create_symlink(folder / "x.npy", folder / "link.npy");
  save_npy(folder / "link.npy", zeros({3}));
  check_values(load_npy(folder / "x.npy"), {0, 0, 0});
  CHECK(fs::status(folder / "x.npy").permissions() == (fs::perms::owner_read | fs::perms::owner_write));
  CHECK(folder.entries() == 2);
}

}  // namespace tensor::test
