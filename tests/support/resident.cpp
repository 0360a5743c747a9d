// The program, kept running, so that many GPU tests share one start of CUDA, MPI and NCCL. Each rank connects to the
// socket that is named, and takes commands until that is closed: see tests/cli/support/resident.py.

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <sstream>

#include "program/session.hpp"

namespace {

/// A folder to run in, and then a command's words. None at the end.
std::vector<std::string> receive(int connection) {
  std::string packet(1 << 16, '\0');
  packet.resize(std::max<ssize_t>(recv(connection, packet.data(), packet.size(), 0), 0));
  std::istringstream stream(packet);
  std::vector<std::string> words;
  for (std::string word; std::getline(stream, word, '\0');) words.push_back(word);
  return words;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const std::filesystem::path folder = argv[1];
  sockaddr_un address{AF_UNIX, {}};
  (folder / "socket").string().copy(address.sun_path, sizeof address.sun_path - 1);
  const int connection = socket(AF_UNIX, SOCK_SEQPACKET, 0);
  if (connect(connection, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) return 1;
  if (!std::freopen((folder / "stdout").c_str(), "a", stdout) ||
      !std::freopen((folder / "stderr").c_str(), "a", stderr))
    return 1;

  rankfold::program::Session session;
  for (auto words = receive(connection); !words.empty(); words = receive(connection)) {
    std::filesystem::current_path(words.front());
    const auto status = static_cast<char>(session.run({words.begin() + 1, words.end()}, ""));
    std::fflush(nullptr);
    send(connection, &status, 1, MSG_NOSIGNAL);
  }
}
