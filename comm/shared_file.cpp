#include "comm/shared_file.hpp"

#include "comm/mpi.hpp"

namespace rankfold::comm {
namespace {

class MpiFile final : public SharedFile {
 public:
  // Opened on MPI_COMM_SELF, because MPI_File_sync is collective and each rank saves its checkpoints alone.
  MpiFile(Mpi& mpi, const std::string& path, std::string name) : mpi_(mpi), name_(std::move(name)) {
    const std::lock_guard lock(mpi_.turn);
    check(MPI_File_open(MPI_COMM_SELF, path.c_str(), MPI_MODE_WRONLY, MPI_INFO_NULL, &file_));
  }

  ~MpiFile() override { MPI_File_close(&file_); }

  void write(Index offset, const void* source, Index bytes) override {
    const std::lock_guard lock(mpi_.turn);
    MPI_Status status{};
    check(MPI_File_write_at(file_, offset, source, static_cast<int>(bytes), MPI_BYTE, &status));
    int written = 0;
    MPI_Get_count(&status, MPI_BYTE, &written);
    if (written != bytes) throw RunError("{}: cannot write: MPI-IO wrote only part; is the disk full?", name_);
  }

  void sync() override {
    const std::lock_guard lock(mpi_.turn);
    check(MPI_File_sync(file_));
  }

 private:
  void check(int result) const {
    if (result == MPI_SUCCESS) return;
    char cause[MPI_MAX_ERROR_STRING];
    int length = 0;
    MPI_Error_string(result, cause, &length);
    throw RunError("{}: cannot write through MPI-IO: {}", name_, cause);
  }

  Mpi& mpi_;
  std::string name_;
  MPI_File file_ = MPI_FILE_NULL;
};

}  // namespace

std::unique_ptr<SharedFile> open_shared_file(World& world, const std::string& path, const std::string& name) {
  return std::make_unique<MpiFile>(world.mpi(), path, name);
}

}  // namespace rankfold::comm
