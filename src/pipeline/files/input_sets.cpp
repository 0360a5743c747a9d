#include "pipeline/files/input_sets.hpp"

#include <algorithm>
#include <map>

#include "core/cpu/parallel.hpp"
#include "io/helpers/helper_pool.hpp"
#include "io/message_buffer.hpp"

namespace rankfold {
namespace {

using io::MessageBuffer;

io::Listing leaders_listing(comm::World& world, const std::string& name, bool ignore_metadata) {
  MessageBuffer sent;
  if (world.leads()) {
    const io::Listing listing = io::list_files(name, ignore_metadata);
    sent.put(listing.paths);
    sent.put(listing.part);
    if (listing.folder) sent.put(*listing.folder);
  }
  MessageBuffer received(world.broadcast_text(sent.bytes()));
  return {received.list(&MessageBuffer::text), received.text(),
          received.is_spent() ? std::nullopt : std::optional(received.text())};
}

void put(MessageBuffer& message_buffer, const io::Member& member) {
  message_buffer.put(member.path);
  for (const Index number : {member.state.size, member.state.changed_seconds, member.state.changed_nanoseconds,
                             static_cast<Index>(member.dtype)})
    message_buffer.put(number);
  message_buffer.put(member.shape);
  member.meaning->put_in(message_buffer);
  message_buffer.put(member.notices);
}

io::Member take_member(MessageBuffer& message_buffer) {
  return {message_buffer.text(),
          {message_buffer.number(), message_buffer.number(), message_buffer.number()},
          static_cast<DType>(message_buffer.number()),
          message_buffer.list(&MessageBuffer::number),
          std::make_shared<io::Meaning>(io::Meaning::from(message_buffer)),
          message_buffer.list(&MessageBuffer::text)};
}

/// So that many files take little more room than their names.
void share_meaning(io::Member& member, const io::Member& other) {
  if (*member.meaning == *other.meaning) member.meaning = other.meaning;
}

/// That of the first file that is not empty, which the others are to match.
std::shared_ptr<const io::Meaning> first_meaning(const std::vector<std::string>& paths, io::ReadOptions options) {
  const auto first =
      std::ranges::find_if(paths, [](const std::string& path) { return io::FileState::of(path).size > 0; });
  options.coordinates = false;
  return first == paths.end() ? nullptr : std::make_shared<io::Meaning>(io::peek(*first, options));
}

std::vector<io::Member> survey(comm::World& world, const std::vector<std::string>& paths,
                               const io::ReadOptions& options, int threads) {
  const Range share = balanced_part(std::ssize(paths), world.size(), world.rank());
  std::vector<io::Member> members(share.size());
  std::vector<const io::Member*> latest(threads);
  parallel_for(threads, share.size(), 1, [&](Range one, int thread) {
    io::Member& member = members[one.begin] = io::Member::survey(paths[share.begin + one.begin], options);
    if (const io::Member* other = std::exchange(latest[thread], &member)) share_meaning(member, *other);
  });
  if (world.size() == 1) return members;

  MessageBuffer own;
  for (const io::Member& member : std::exchange(members, {})) put(own, member);
  members.reserve(paths.size());
  for (std::string& bytes : world.gather(own.bytes())) {
    for (MessageBuffer message_buffer(std::move(bytes)); !message_buffer.is_spent();) {
      members.push_back(take_member(message_buffer));
      if (members.size() > 1) share_meaning(members.back(), members.end()[-2]);
    }
  }
  return members;
}

}  // namespace

InputSet::InputSet(comm::World& world, const std::string& name, io::ReadOptions options) {
  const io::Listing listing = leaders_listing(world, name, options.ignore_metadata);
  options.part = listing.part;
  // The threads take a file each, unless there are too few files for that.
  const int threads = options.threads;
  options.helpers = std::make_shared<io::HelperPool>(threads);
  const bool many = std::ssize(listing.paths) >= Index{threads} * world.size();
  options.is_one_of_many = true;
  options.coordinates = options.coordinates || options.choose_joint;
  if (listing.paths.size() > 1) options.like = first_meaning(listing.paths, options);
  if (many) options.threads = 1;
  std::vector<io::Member> found = survey(world, listing.paths, options, many ? threads : 1);
  const auto files =
      std::make_shared<io::SourceFiles>(io::SourceFiles{std::move(found), std::move(options), 0, listing.folder});
  if (files->options.choose_joint) files->axis = files->options.choose_joint(*files);
  source = io::joined(name, files);
}

io::SetState InputSet::state() const {
  io::SetState all;
  for (const io::Member& member : members()) all.add(member.path, member.state);
  return all;
}

void InputSet::add_to(Identity& identity) const {
  const io::SetState all = state();
  const std::string owner = " of the input " + source->name();
  identity["count of files" + owner] = std::to_string(all.count());
  identity["shape" + owner] = fmt::format("{} {}", name_of(source->dtype()), to_string(source->shape()));
  identity["sum of the names, sizes and times of the files" + owner] = fmt::format("{:08x}", all.checksum());
}

void InputSet::refuse_to_include(const std::vector<std::string>& outputs) const {
  const auto refuse = [&](const std::string& output) {
    throw InputError("{}: the output would be a file of the input {}; choose another name", output, source->name());
  };
  std::multimap<io::FileState, const std::string*> existing;
  for (const std::string& output : outputs) {
    if (io::would_list(source->name(), output)) refuse(output);
    if (const auto state = io::FileState::of(output); state.size >= 0) existing.emplace(state, &output);
  }
  for (const io::Member& member : members()) {
    for (auto [alike, end] = existing.equal_range(member.state); alike != end; ++alike) {
      std::error_code absent;
      if (std::filesystem::equivalent(member.path, *alike->second, absent)) refuse(*alike->second);
    }
  }
}

}  // namespace rankfold
