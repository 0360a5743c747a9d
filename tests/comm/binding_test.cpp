#include "comm/binding.hpp"

#include <gtest/gtest.h>

#include <cstdlib>
#include <thread>

#include "comm/launch.hpp"
#include "support/folder.hpp"

namespace rankfold::comm {
namespace {

TEST(Cpus, NarrowToAGpusOwnOnlyIfThereAreEnough) {
  const test::Folder device;
  const Cpus allowed("0-5,1030");
  EXPECT_EQ(allowed.near(device.path(""), 1).text(), "0-5,1030");
  device.save("local_cpus", "00000000,000000f0\n");
  EXPECT_EQ(allowed.near(device.path(""), 2).numbers(), (std::vector{4, 5}));
  EXPECT_EQ(allowed.near(device.path(""), 3).text(), "0-5,1030");
}

TEST(Cpus, BindOnlyTheThreadThatAsks) {
  const std::string before = Cpus::allowed().text();
  const Cpus last(std::to_string(Cpus::allowed().numbers().back()));
  std::thread([&] {
    last.bind_this_thread();
    EXPECT_EQ(Cpus::allowed().text(), last.text());
    EXPECT_TRUE(Cpus::allowed().are_one_core());
  }).join();
  EXPECT_EQ(Cpus::allowed().text(), before);
}

TEST(Gpus, ThePartsOfASplitCommunicatorKeepApart) {
  EXPECT_EQ(deal_gpus({0, 1, 2, 3, 4}, 4), (std::vector{0, 1, 2, 3, 0}));
  EXPECT_EQ(deal_gpus({2, 3}, 4), (std::vector{2, 3}));
  EXPECT_EQ(deal_gpus({3, 1}, 4), (std::vector{3, 1}));
  EXPECT_EQ(deal_gpus({6}, 4), (std::vector{2}));
}

TEST(Gpus, AWorldsRanksShareOneOnlyIfThereAreTooFew) {
  EXPECT_EQ(deal_gpus({0, 8, 16, 24}, 4), (std::vector{0, 1, 2, 3}));
  EXPECT_EQ(deal_gpus({1, 3, 5, 7}, 2), (std::vector{1, 0, 1, 0}));
}

TEST(Gpus, MpisLauncherNumbersAHostsRanksBeforeTheStepAroundIt) {
  setenv("SLURM_LOCALID", "1", 1);
  EXPECT_EQ(local_rank(), 1);
  setenv("MPI_LOCALRANKID", "3", 1);
  EXPECT_EQ(local_rank(), 3);
}

TEST(Mig, EachRankOfAHostSeesOneInstanceInTurn) {
  const auto seen = [](const char* visible, int rank) {
    setenv("CUDA_VISIBLE_DEVICES", visible, 1);
    take_own_mig_instance(rank);
    return std::string(std::getenv("CUDA_VISIBLE_DEVICES"));
  };
  EXPECT_EQ(seen("MIG-a,MIG-b,MIG-c", 1), "MIG-b");
  EXPECT_EQ(seen("MIG-a,MIG-b,MIG-c", 3), "MIG-a");
  EXPECT_EQ(seen("GPU-a,MIG-b", 0), "GPU-a");
  EXPECT_EQ(seen("0,1", 1), "0,1");
}

}  // namespace
}  // namespace rankfold::comm
