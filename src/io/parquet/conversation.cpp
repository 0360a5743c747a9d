#include "io/parquet/conversation.hpp"

#include "core/error.hpp"
#include "core/python_host.hpp"
#include "io/arrays/views.hpp"
#include "io/helpers/embedded_file.hpp"
#include "io/lines/cells.hpp"
#include "io/rows.hpp"

// The executable of helper_main.cpp, or in a build without Arrow the text of helper.py, carried here so that there is
// none to install or find.
RANKFOLD_EMBED_FILE(rankfold_parquet_helper, RANKFOLD_PARQUET_HELPER);

namespace rankfold::io::parquet_protocol {

constexpr const char* title = "rankfold-arrow";

static std::unique_ptr<HelperProcess> start_arrow(const File& file) {
  const std::string_view helper(rankfold_parquet_helper_begin, rankfold_parquet_helper_end);
  if (RANKFOLD_WITH_ARROW) return std::make_unique<HelperProcess>(title, helper, std::vector<std::string>{title}, file);
  try {
    const std::vector<std::string> words{python_host().executable, "-c", std::string(helper)};
    return std::make_unique<HelperProcess>(title, "", words, file);
  } catch (const RunError& error) {
    throw InputError("{}; Parquet needs {} with pyarrow", error.what(), python_host().executable);
  }
}

Conversation::Conversation(File file, const ReadOptions& options)
    : file_(std::move(file)),
      name_(with_part(path(), options.part)),
      whole_path_(std::filesystem::absolute(path())),
      pool_(HelperPool::of(options)) {}

MessageBuffer Conversation::request(Question question) const {
  MessageBuffer message_buffer;
  message_buffer.put(static_cast<Index>(question));
  message_buffer.put(whole_path_);
  return message_buffer;
}

MessageBuffer Conversation::ask(const MessageBuffer& request) const {
  std::string answer;
  converse(request, {}, [&](const HelperProcess& helper) {
    answer.resize(size_of_answer(request, helper));
    receive(helper, std::as_writable_bytes(std::span(answer)));
  });
  return MessageBuffer(std::move(answer));
}

void Conversation::ask_for_rows(const MessageBuffer& request, Range rows, std::span<std::byte> destination) const {
  converse(request, rows, [&](const HelperProcess& helper) {
    for (std::size_t size = 0; !destination.empty(); destination = destination.subspan(size)) {
      size = size_of_answer(request, helper);
      if (size > destination.size()) reject_changed_file(path());
      receive(helper, destination.first(size));
    }
  });
}

void Conversation::converse(const MessageBuffer& request, Range rows,
                            const std::function<void(const HelperProcess&)>& listen) const {
  auto helper = pool_->take(title, whole_path_, rows.begin, true).process;
  if (!helper) helper = start_arrow(file_);
  MessageBuffer framed;
  framed.put(request.bytes());
  helper->send(std::as_bytes(std::span(framed.bytes())));
  listen(*helper);
  pool_->give_back({std::move(helper), whole_path_, std::max<Index>(rows.end - 1, 0)});
}

void Conversation::receive(const HelperProcess& helper, std::span<std::byte> bytes) const {
  if (helper.receive(bytes)) return;
  throw RunError(
      "{}: the process that runs Arrow ended early; its libraries may have moved since the build, or it may have been "
      "killed for lack of memory",
      path());
}

Index Conversation::size_of_answer(const MessageBuffer& request, const HelperProcess& helper) const {
  Reply reply;
  receive(helper, std::as_writable_bytes(std::span(&reply, 1)));
  if (!reply.failed) return reply.size;
  std::string reason(std::clamp<Index>(reply.size, 0, kibibyte), '\0');
  receive(helper, std::as_writable_bytes(std::span(reason)));
  const bool writes = static_cast<Question>(load<Index>(request.bytes().data())) == Question::write;
  throw InputError("{}: cannot be {} as Parquet: {}", name_, writes ? "written" : "read", printable(reason));
}

}  // namespace rankfold::io::parquet_protocol
