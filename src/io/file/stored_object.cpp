#include "io/file/stored_object.hpp"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <array>
#include <cinttypes>
#include <cstdio>
#include <fstream>

namespace rankfold::io {

void add_stored(StoredObjects& objects, const std::string& path, Range bytes) {
  struct stat status {};
  if (stat(path.c_str(), &status) == 0) objects.push_back({{status.st_dev, status.st_ino}, bytes});
}

StoredObjects mapped_at(Range addresses, bool written) {
  StoredObjects objects;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; !addresses.empty() && std::getline(maps, line);) {
    std::uint64_t begin = 0, end = 0, offset = 0, inode = 0;
    std::array<char, 5> permissions{};
    unsigned major = 0, minor = 0;
    int path = 0;
    std::sscanf(line.c_str(), "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n", &begin, &end,
                permissions.data(), &offset, &major, &minor, &inode, &path);
    if (begin >= static_cast<std::uint64_t>(addresses.end)) break;
    const Range shared = addresses.within({static_cast<Index>(begin), static_cast<Index>(end)});
    if (shared.empty() || inode == 0 || (written && permissions[3] != 's')) continue;
    const auto shift = static_cast<Index>(offset - begin);
    const Range bytes{shared.begin + shift, shared.end + shift};
    // The numbers serve for a file that has no name. On overlayfs and Btrfs they are not those that its name gives.
    objects.push_back({{makedev(major, minor), inode}, bytes});
    add_stored(objects, line.substr(path), bytes);
  }
  return objects;
}

}  // namespace rankfold::io
