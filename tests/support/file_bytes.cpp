#include "tests/support/file_bytes.h"

#include <fstream>
#include <sstream>

namespace tensor::test {
namespace {

using namespace std::string_literals;

uint32_t crc32(const std::string& bytes) {
  uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ ((crc & 1) != 0 ? 0xEDB88320 : 0);
  }
  return ~crc;
}

std::string le2(uint64_t value) { return little_endian(value, 2); }
std::string le4(uint64_t value) { return little_endian(value, 4); }
std::string le8(uint64_t value) { return little_endian(value, 8); }

}  // namespace

std::string read_file(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

void write_file(const std::string& path, const std::string& bytes) { std::ofstream(path, std::ios::binary) << bytes; }

std::string little_endian(uint64_t value, int width) {
  std::string bytes;
  for (int i = 0; i < width; ++i) bytes += static_cast<char>(value >> 8 * i);
  return bytes;
}

std::string npy_dictionary(const std::string& descr, const std::string& shape) {
  return "{'descr': '" + descr + "', 'fortran_order': False, 'shape': " + shape + ", }\n";
}

std::string npy(const std::string& header, const std::string& data, char version) {
  return "\x93NUMPY"s + version + '\0' + little_endian(header.size(), version == 1 ? 2 : 4) + header + data;
}

std::string safetensors(const std::string& header, const std::string& data) {
  return le8(header.size()) + header + data;
}

std::string zip(const std::vector<ZipEntry>& entries, bool wide) {
  const auto narrow = [&](uint64_t value) { return le4(wide ? UINT32_MAX : value); };
  std::ostringstream members;
  std::ostringstream directory;
  for (const ZipEntry& entry : entries) {
    const size_t length = entry.data.size();
    const std::string stored = entry.method == 8 ? '\1' + le2(length) + le2(~length) + entry.data : entry.data;
    const uint64_t size = entry.claimed_size < 0 ? length : entry.claimed_size;
    const auto offset = static_cast<uint64_t>(members.tellp());
    const auto fields = [&](std::ostream& stream, const std::string& extra) {
      stream << le2(45) << le2(entry.flags) << le2(entry.method) << le4(0x210000) << le4(crc32(entry.data))
             << narrow(stored.size()) << narrow(size) << le2(entry.name.size()) << le2(extra.size());
    };
    const std::string local = wide ? le2(1) + le2(16) + le8(size) + le8(stored.size()) : "";
    const std::string central = wide ? le2(1) + le2(24) + local.substr(4) + le8(offset) : "";
    fields(members << "PK\3\4", local);
    members << entry.name << local << stored;
    fields(directory << "PK\1\2" << le2(45), central);
    directory << std::string(10, '\0') << narrow(offset) << entry.name << central;
  }
  const auto start = static_cast<uint64_t>(members.tellp());
  const auto bytes = static_cast<uint64_t>(directory.tellp());
  const size_t count = entries.size();
  members << directory.str();
  if (wide) {
    members << "PK\6\6" << le8(44) << le2(45) << le2(45) << le8(0) << le8(count) << le8(count) << le8(bytes)
            << le8(start);
    members << "PK\6\7" << le4(0) << le8(start + bytes) << le4(1);
  }
  members << "PK\5\6" << le4(0) << le2(count) << le2(count) << narrow(bytes) << narrow(start) << le2(0);
  return members.str();
}

}  // namespace tensor::test
