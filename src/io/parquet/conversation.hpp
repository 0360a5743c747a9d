#pragma once

#include "io/helpers/helper_pool.hpp"
#include "io/parquet/protocol.hpp"

namespace rankfold::io::parquet_protocol {

/// With the helpers that run Arrow, about one file. Threads may share it.
class Conversation {
 public:
  Conversation(File file, const ReadOptions& options);

  const std::string& path() const { return file_.name(); }
  const std::string& name() const { return name_; }

  MessageBuffer request(Question question) const;
  MessageBuffer ask(const MessageBuffer& request) const;
  void ask_for_rows(const MessageBuffer& request, Range rows, std::span<std::byte> destination) const;

 private:
  void converse(const MessageBuffer& request, Range rows,
                const std::function<void(const HelperProcess&)>& listen) const;
  void receive(const HelperProcess& helper, std::span<std::byte> bytes) const;
  Index size_of_answer(const MessageBuffer& request, const HelperProcess& helper) const;

  File file_;
  std::string name_;
  std::string whole_path_;
  std::shared_ptr<HelperPool> pool_;
};

}  // namespace rankfold::io::parquet_protocol
